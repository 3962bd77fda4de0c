# Alerts for Fusebox itself. The chart installs them as PrometheusRules, for its own pods only.
#
# This is also a plain rule file for any Prometheus. Scrape each server in a job named fusebox, with
# a viewer token, and each relay in a job named fusebox-relay. Remove the second group if you run no
# relay.
groups:
  - name: fusebox
    rules:
      - alert: FuseboxDown
        expr: absent(up{job="fusebox"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Fusebox server answers Prometheus.
          description: If the servers run, check Prometheus's token. If not, agents keep what they have, and only an emergency file can move a switch.

      - alert: FuseboxReplicaDown
        expr: up{job="fusebox"} == 0 and on (job) max by (job) (up{job="fusebox"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The Fusebox server {{ $labels.instance }} does not answer Prometheus.
          description: Another replica still does. Read this one's log.

      - alert: FuseboxCannotSave
        expr: fusebox_store_available{job="fusebox"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The Fusebox server {{ $labels.instance }} cannot save changes.
          description: It refuses every write, even a kill switch. Check the database and its disk.

      - alert: FuseboxNotReady
        expr: fusebox_ready{job="fusebox"} == 0 and fusebox_store_available{job="fusebox"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The Fusebox server {{ $labels.instance }} is not ready, although its database works.
          description: Its /readyz gives the reason.

      - alert: FuseboxNoLeader
        expr: max by (job, namespace) (fusebox_leader{job="fusebox"} and fusebox_store_available{job="fusebox"} == 1) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Fusebox server that answers Prometheus is the leader.
          description: Without a leader, overrides do not expire, rollouts do not advance, and notices are not sent.

      - alert: FuseboxJobFailing
        expr: increase(fusebox_job_failures_total{job="fusebox"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The background job {{ $labels.job_name }} has failed on {{ $labels.instance }}.
          description: It panicked or was stuck. The server's log has the details.

      - alert: FuseboxOverCapacity
        expr: rate(fusebox_capacity_refused_total{job="fusebox"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The Fusebox server {{ $labels.instance }} keeps refusing {{ $labels.kind }}.
          description: Find the client that sends too much, or add a replica or a relay.

      - alert: FuseboxUpgradeUnfinished
        expr: fusebox_replica_version{job="fusebox"} > fusebox_cluster_version{job="fusebox"}
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A Fusebox server that is older than {{ $labels.instance }} is still running.
          description: Some of the new release's features are refused until it is replaced.

  - name: fusebox-relay
    rules:
      - alert: FuseboxRelaysDown
        expr: absent(up{job="fusebox-relay"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Fusebox relay answers Prometheus.
          description: Running agents get no changes, and a new pod cannot become ready.

      - alert: FuseboxRelayDown
        expr: up{job="fusebox-relay"} == 0 and on (job) max by (job) (up{job="fusebox-relay"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The Fusebox relay {{ $labels.instance }} does not answer Prometheus.
          description: Another relay still does. Read this one's log.

      - alert: FuseboxRelayCutOff
        expr: fusebox_relay_connected{job="fusebox-relay"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The Fusebox relay {{ $labels.instance }} has no stream from the server.
          description: A kill switch from the server does not reach its agents. Check the server, the network and the relay's token.

      - alert: FuseboxRelayCacheFailing
        expr: fusebox_relay_cache_ok{job="fusebox-relay"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The Fusebox relay {{ $labels.instance }} has no current cache on disk.
          description: It could not restart safely without the server. Check its volume and its log.

      - alert: FuseboxRelayEmergencyFileInForce
        expr: fusebox_relay_emergency_switches{job="fusebox-relay"} > 0 and fusebox_relay_connected{job="fusebox-relay"} == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The emergency file of {{ $labels.instance }} still sets switches, although the server is back.
          description: The file never expires, and it takes precedence over the dashboard. Engage the switches on the server if you need them, and then clear it.
