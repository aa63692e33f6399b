# Prometheus rules for serve, manager and node. docs/reference/metrics.md lists the metrics.
groups:
  - name: sublet
    rules:
      - alert: SubletDown
        expr: up == 0 and on (job, instance) max_over_time(sublet_build_info[6h])
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Read its log, and see whether its pod or process runs.

      - alert: SubletNotReady
        expr: sublet_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs, but is not ready."
          description: Its log names what it waits for.

      - alert: SubletChildRestarts
        expr: increase(sublet_child_restarts_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.program }} of {{ $labels.instance }} keeps dying."
          description: Read its log in the data folder, and check the memory limit.

      - alert: SubletRequestsFail
        expr: |
          sum by (job, instance, server) (rate(sublet_api_requests_total{code=~"0|5.."}[10m]))
            / sum by (job, instance, server) (rate(sublet_api_requests_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most requests of {{ $labels.instance }} to the {{ $labels.server }} fail."
          description: Check that API server, and the network on the way to it.

      - alert: SubletWriteFight
        # A series appears with its first count, which increase() does not see.
        expr: |
          increase(sublet_write_fights_total[15m]) > 0
            or (sublet_write_fights_total unless sublet_write_fights_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.writer }} keeps changing back {{ $labels.field }} of a {{ $labels.kind }}."
          description: "{{ $labels.instance }} has paused its writes there. Run sublet churn."

      - alert: SubletWritesRefused
        expr: rate(sublet_writes_refused_total{cluster="host"}[10m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The host keeps refusing a {{ $labels.kind }} of {{ $labels.instance }}."
          description: Often a full quota. Run sublet why on the workload.

      - alert: SubletSyncSlow
        expr: |
          histogram_quantile(0.9,
            sum by (job, instance, le) (rate(sublet_sync_delay_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the changes in {{ $labels.instance }} take over 5 seconds."
          description: Check its CPU limit, and how fast its API servers answer.

      - alert: SubletQueueStuck
        expr: sublet_queue_depth > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} queue of {{ $labels.instance }} does not drain."
          description: Its log names any kind that it cannot read.

      - alert: SubletStoreLarge
        expr: sublet_store_size_bytes > 1.5 * 2 ^ 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} nears the 2 GiB of a default volume."
          description: Delete objects, or raise storage.size.

      - alert: SubletBackupOverdue
        expr: sublet_backup_overdue_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last good backup of {{ $labels.instance }} is older than its schedule allows."
          description: Its log says why, and so does sublet backups NAME --now.
