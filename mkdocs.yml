site_name: prebrief
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - index.md
  - tutorial.md
  - Build:
      - how-to/move-an-app.md
      - how-to/own-worker.md
      - how-to/http.md
      - how-to/channels.md
      - how-to/assistants.md
      - how-to/tools.md
      - how-to/stream.md
      - how-to/take-back.md
      - how-to/providers.md
      - how-to/agents.md
      - how-to/import.md
      - how-to/explain.md
  - Operate: [how-to/production.md, how-to/monitor.md, how-to/upgrade.md, how-to/erase.md]
  - Concepts: [concepts/turns.md, concepts/request.md, concepts/memory.md, concepts/glossary.md]
  - Reference:
      - Settings: reference/settings.md
      - Python: reference/python.md
      - Command line: reference/cli.md
      - HTTP routes: reference/http.md
      - Events and contexts: reference/events.md
      - Metrics: reference/metrics.md
      - Limits: reference/limits.md
      - reference/models.md
      - reference/gateway.md
  - Measurements: [measurements/quality.md, measurements/performance.md]
