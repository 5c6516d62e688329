# Prometheus alert rules for weblock. docs/operations.md says what to do about each.
# The thresholds are starting points. Test changes with: promtool test rules alerts_test.yml
#
# A scrape job with a namespace label of its own, as on Kubernetes, renames weblock's to
# exported_namespace. So a rule groups by both, and its summary prefers the second.
groups:
  - name: weblock
    rules:
      - alert: WeblockRedisUnavailable
        expr: sum by (job) (increase(weblock_acquisitions_total{outcome="unavailable"}[2m])) > 0
        for: 3m # longer than the window, so that one failover pages nobody
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot take locks, because Redis is failing"

      - alert: WeblockRunningUnlocked
        expr: sum by (job, namespace, exported_namespace) (increase(weblock_unlocked_runs_total[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} ran work on {{ or $labels.exported_namespace $labels.namespace }} without its lock"

      - alert: WeblockLocksLost
        expr: sum by (job, namespace, exported_namespace) (increase(weblock_lost_locks_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} lost a {{ or $labels.exported_namespace $labels.namespace }} lock while its work was running"

      # A rate and not a share of all calls: one stuck id among thousands is still stuck.
      - alert: WeblockWaitsTimingOut
        expr: sum by (job, namespace, exported_namespace) (increase(weblock_acquisitions_total{outcome=~"timeout|deadline"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Calls in {{ $labels.job }} keep timing out on {{ or $labels.exported_namespace $labels.namespace }} locks"

      - alert: WeblockDeadlock
        expr: sum by (job, namespace, exported_namespace) (increase(weblock_deadlocks_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Holders in {{ $labels.job }} waited for each other, over {{ or $labels.exported_namespace $labels.namespace }} locks"

      - alert: WeblockQueueFull
        expr: sum by (job, namespace, exported_namespace) (increase(weblock_acquisitions_total{outcome="queue_full"}[2m])) > 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} keeps turning away calls for {{ or $labels.exported_namespace $labels.namespace }} locks"

      - alert: WeblockSlowHolds
        expr: |
          sum by (job, namespace, exported_namespace) (rate(weblock_slow_holds_total[10m]))
            / sum by (job, namespace, exported_namespace) (rate(weblock_acquisitions_total{outcome="acquired"}[10m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ or $labels.exported_namespace $labels.namespace }} holds in {{ $labels.job }} are slow"

      - alert: WeblockLeaseRequestsFailing
        expr: |
          sum by (job) (increase(weblock_renewals_total{result="error"}[2m]))
            + sum by (job) (increase(weblock_release_errors_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Renewals or releases in {{ $labels.job }} keep failing"

      - alert: WeblockPushDown
        expr: weblock_push_down > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} gets no messages from Redis, so its waiters poll"

      - alert: WeblockTooManyNamespaces
        expr: sum by (job) (weblock_acquisitions_total{namespace="(other)"} or weblock_acquisitions_total{exported_namespace="(other)"}) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.job }} has used over 1,000 namespaces"
