# Every server reports the whole cluster, so the rules take the maximum over servers, never the sum.
groups:
  - name: prebrief
    rules:
      - alert: PrebriefUnreachable
        expr: max(up{job="prebrief"}) == 0 or absent(up{job="prebrief"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No prebrief server gives its metrics.
          description: Check the servers, their database, and the operator's key that Prometheus sends.

      - alert: PrebriefNoWorkers
        expr: max(prebrief_workers{queue="assemble"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker builds contexts.
          description: Events are still stored. Start `prebrief worker`.

      - alert: PrebriefBacklogOld
        expr: max(prebrief_backlog_age_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A message has waited over two minutes for its answer.
          description: Check Redis, the model and any outside workers, then add workers.

      - alert: PrebriefOutage
        expr: max by (service) (prebrief_outage_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: Work is waiting for a model or a channel that is down.
          description: It goes on by itself when the service is back, and fails after outage_hours.

      - alert: PrebriefJobsOld
        expr: max(prebrief_job_age_seconds) > 600
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: A delivery or other background work has waited over ten minutes.
          description: Check the channels, and that a worker takes the queue background.

      - alert: PrebriefModelFailing
        expr: |
          max(sum by (instance) (rate(prebrief_model_errors_total[5m])))
            > 0.25 * max(rate(prebrief_model_replies_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than one model call in five fails.
          description: The workers' logs give the status. Check the model's key, quota and server.

      - alert: PrebriefContextsDegraded
        expr: |
          max(rate(prebrief_degraded_contexts_total[5m]))
            > 0.05 * max(sum by (instance) (rate(prebrief_contexts_total[5m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of contexts lack a part.
          description: prebrief_missing_parts_total names the provider that fails or is late.

      - alert: PrebriefJoinSlow
        expr: |
          histogram_quantile(0.95, max by (le) (rate(prebrief_stage_seconds_bucket{stage="join"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One join in twenty takes over 2.5 seconds.
          description: The workers are short of CPU. Add some, or lower the budget.

      - alert: PrebriefDeadLetters
        expr: max(prebrief_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Turns or deliveries have failed for good.
          description: List the dead letters, mend the cause, and retry or drop them.
