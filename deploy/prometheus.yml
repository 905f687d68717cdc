global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: prebrief
    # The file holds what `prebrief keys create --operator --scopes read` prints.
    authorization:
      credentials_file: /run/secrets/prebrief_metrics_key
    static_configs:
      - targets: ["api:8000"]
