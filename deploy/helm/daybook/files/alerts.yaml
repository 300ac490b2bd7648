# Prometheus rules. Each namespace is taken to be one Daybook; without that label, all series are.
groups:
  - name: daybook
    rules:
      - alert: DaybookNoLeader
        expr: >-
          absent(daybook_leader)
          or (group by (namespace) (daybook_leader or daybook_viewers) unless on (namespace) daybook_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No projector leads, so nothing is written.
          description: "`daybook doctor`, or /readyz on a gateway or a projector, says why."

      - alert: DaybookWritesFailing
        expr: group by (namespace, cause) (max_over_time(daybook_trouble{part="writes"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Writes fail: {{ $labels.cause }}."
          description: "`daybook doctor` and the projector's log say more."

      - alert: DaybookWorkWaiting
        expr: max by (namespace, pool, adapter) (daybook_work_oldest_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A session has waited over 5 minutes for {{ $labels.adapter }} in the pool {{ $labels.pool }}."
          description: The pool is full, or none of its runners has that adapter.

      - alert: DaybookSlowCommits
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(daybook_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits to Postgres are slow, and every reply waits for one.
          description: Check the database's disk, locks and synchronous replicas.

      - alert: DaybookSlowPublishing
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(daybook_publish_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events reach NATS subscribers late.
          description: Check JetStream's disk and replicas.

      - alert: DaybookNotPublishing
        expr: group by (namespace, cause) (max_over_time(daybook_trouble{part="publishing"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Events do not reach JetStream: {{ $labels.cause }}."
          description: "`daybook doctor` says more. They are published once it takes them again."

      - alert: DaybookObjectStoreFailing
        expr: group by (namespace) (max_over_time(daybook_trouble{part="objects"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The object store fails, so turns are not saved.
          description: "`daybook doctor` says more. Keep the runners up: they have the only copy of that work."

      - alert: DaybookRunsLost
        expr: sum by (namespace) (increase(daybook_runs_ended_total{reason="lost"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A runner went away without handing its sessions over.
          description: Look for a pod that ran out of memory or disk, or a node that failed.

      - alert: DaybookTurnsFailing
        expr: >-
          sum by (namespace) (increase(daybook_turns_total{outcome=~"failed|interrupted"}[15m])) >= 5
          > 0.2 * sum by (namespace) (increase(daybook_turns_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of turns fail or are interrupted.
          description: The `error` of each turn says why, such as an expired key or a provider's outage.

      - alert: DaybookRequestsFailing
        expr: >-
          sum by (namespace) (rate(daybook_requests_total{code=~"5.*"}[5m]))
          > 0.05 * sum by (namespace) (rate(daybook_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests get a server error.
          description: The gateway logs the cause of each, with its request_id.
