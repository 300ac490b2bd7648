# For `promtool test rules`. Each test has a troubled namespace beside a sound one, and lists every alert that fires.
rule_files: [../helm/daybook/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: nothing is scraped
    promql_expr_test:
      - &firing
        expr: group by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="DaybookNoLeader"}', value: 1}]

  - name: no projector leads, or none is there
    interval: 1m
    input_series:
      - &sound {series: 'daybook_leader{namespace="sound", pod="a"}', values: 1+0x15}
      - {series: 'daybook_leader{namespace="sound", pod="b"}', values: 0+0x15}
      - {series: 'daybook_viewers{namespace="sound"}', values: 0+0x15}
      - {series: 'daybook_leader{namespace="standing-by"}', values: 0+0x15}
      - {series: 'daybook_viewers{namespace="gone"}', values: 0+0x15}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="DaybookNoLeader", namespace="standing-by"}', value: 1}
          - {labels: '{alertname="DaybookNoLeader", namespace="gone"}', value: 1}

  - name: work waits
    interval: 1m
    input_series:
      - *sound
      - {series: 'daybook_work_oldest_seconds{namespace="sound", pool="a", adapter="b"}', values: 20+0x15}
      - {series: 'daybook_work_oldest_seconds{namespace="bad", pool="a", adapter="b"}', values: 0+60x15}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="DaybookWorkWaiting", namespace="bad"}', value: 1}]

  - name: commits and publishing are slow
    interval: 1m
    input_series:
      - *sound
      - {series: 'daybook_commit_seconds_bucket{namespace="sound", le="0.1"}', values: 0+100x15}
      - {series: 'daybook_commit_seconds_bucket{namespace="sound", le="+Inf"}', values: 0+100x15}
      - {series: 'daybook_commit_seconds_bucket{namespace="bad", le="1"}', values: 0+90x15}
      - {series: 'daybook_commit_seconds_bucket{namespace="bad", le="+Inf"}', values: 0+100x15}
      - {series: 'daybook_publish_seconds_bucket{namespace="sound", le="1"}', values: 0+100x15}
      - {series: 'daybook_publish_seconds_bucket{namespace="sound", le="+Inf"}', values: 0+100x15}
      - {series: 'daybook_publish_seconds_bucket{namespace="bad", le="5"}', values: 0+90x15}
      - {series: 'daybook_publish_seconds_bucket{namespace="bad", le="+Inf"}', values: 0+100x15}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="DaybookSlowCommits", namespace="bad"}', value: 1}
          - {labels: '{alertname="DaybookSlowPublishing", namespace="bad"}', value: 1}

  - name: writes, publishing or the object store have stopped
    interval: 1m
    input_series:
      - *sound
      - {series: 'daybook_trouble{namespace="sound", part="writes", cause="no_leader"}', values: _x13 1 stale}
      - {series: 'daybook_trouble{namespace="bad", part="publishing", cause="jetstream_silent"}', values: 1+0x15}
      - {series: 'daybook_trouble{namespace="worse", part="writes", cause="postgres_full"}', values: 1+0x15}
      - {series: 'daybook_trouble{namespace="bad", part="objects", cause="object_store"}', values: 1+0x15}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="DaybookNotPublishing", namespace="bad"}', value: 1}
          - {labels: '{alertname="DaybookObjectStoreFailing", namespace="bad"}', value: 1}
          - {labels: '{alertname="DaybookWritesFailing", namespace="worse"}', value: 1}

  - name: one run is lost
    interval: 1m
    input_series:
      - *sound
      - {series: 'daybook_runs_ended_total{namespace="sound", reason="drained"}', values: 0+5x15}
      - {series: 'daybook_runs_ended_total{namespace="bad", reason="lost"}', values: 0+0x10 1+0x4}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="DaybookRunsLost", namespace="bad"}', value: 1}]

  - name: turns and requests fail
    interval: 1m
    input_series:
      - *sound
      - {series: 'daybook_turns_total{namespace="sound", outcome="done"}', values: 0+50x15}
      - {series: 'daybook_turns_total{namespace="sound", outcome="failed"}', values: 0+2x15}
      - {series: 'daybook_turns_total{namespace="quiet", outcome="failed"}', values: 0 1+0x14}
      - {series: 'daybook_turns_total{namespace="bad", outcome="done"}', values: 0+4x15}
      - {series: 'daybook_turns_total{namespace="bad", outcome="failed"}', values: 0+2x15}
      - {series: 'daybook_requests_total{namespace="sound", code="40401"}', values: 0+100x15}
      - {series: 'daybook_requests_total{namespace="sound", code="50301"}', values: 0+1x15}
      - {series: 'daybook_requests_total{namespace="bad", code="0"}', values: 0+100x15}
      - {series: 'daybook_requests_total{namespace="bad", code="50301"}', values: 0+10x15}
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - {labels: '{alertname="DaybookTurnsFailing", namespace="bad"}', value: 1}
          - {labels: '{alertname="DaybookRequestsFailing", namespace="bad"}', value: 1}
