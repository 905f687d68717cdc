rule_files:
  - alerts.yml

tests:
  - name: Two healthy servers, one of them down, raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="prebrief",instance="a"}', values: 1x20}
      - {series: 'up{job="prebrief",instance="b"}', values: 0x20}
      - {series: 'prebrief_workers{queue="assemble"}', values: 2x20}
      - {series: prebrief_backlog_age_seconds, values: 100x20}
      - {series: prebrief_dead_letters, values: 0x20}
      - {series: 'prebrief_model_replies_total{instance="a"}', values: 0+100x20}
      - {series: 'prebrief_model_errors_total{instance="a",kind="retry"}', values: 0+20x20}
      - {series: 'prebrief_model_errors_total{instance="b",kind="retry"}', values: 0+20x20}
      - {series: 'prebrief_contexts_total{mode="live"}', values: 0+100x20}
      - {series: prebrief_degraded_contexts_total, values: 0+4x20}
      - {series: 'prebrief_stage_seconds_bucket{stage="join",le="1.0"}', values: 0+100x20}
      - {series: 'prebrief_stage_seconds_bucket{stage="join",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: A cluster in trouble raises every alert
    interval: 1m
    input_series:
      - {series: 'up{job="prebrief",instance="a"}', values: 0x20}
      - {series: 'prebrief_workers{queue="assemble"}', values: 0x20}
      - {series: prebrief_backlog_age_seconds, values: 0+60x20}
      - {series: prebrief_dead_letters, values: 1x20}
      - {series: 'prebrief_outage_seconds{service="model a"}', values: 0+60x20}
      - {series: prebrief_job_age_seconds, values: 0+60x20}
      - {series: prebrief_model_replies_total, values: 0x20}
      - {series: 'prebrief_model_errors_total{kind="fatal"}', values: 0+1x20}
      - {series: 'prebrief_contexts_total{mode="live"}', values: 0+100x20}
      - {series: prebrief_degraded_contexts_total, values: 0+6x20}
      - {series: 'prebrief_stage_seconds_bucket{stage="join",le="2.5"}', values: 0+90x20}
      - {series: 'prebrief_stage_seconds_bucket{stage="join",le="5.0"}', values: 0+100x20}
      - {series: 'prebrief_stage_seconds_bucket{stage="join",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PrebriefUnreachable"}', value: 1}
          - {labels: '{alertname="PrebriefNoWorkers"}', value: 1}
          - {labels: '{alertname="PrebriefBacklogOld"}', value: 1}
          - {labels: '{alertname="PrebriefOutage"}', value: 1}
          - {labels: '{alertname="PrebriefJobsOld"}', value: 1}
          - {labels: '{alertname="PrebriefModelFailing"}', value: 1}
          - {labels: '{alertname="PrebriefContextsDegraded"}', value: 1}
          - {labels: '{alertname="PrebriefJoinSlow"}', value: 1}
          - {labels: '{alertname="PrebriefDeadLetters"}', value: 1}
