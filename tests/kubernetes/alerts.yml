# The cases for `promtool test rules`. Each check lists every alert that is firing, so it also shows
# that the others stay quiet.
rule_files: [../../deploy/helm/fusebox/files/alerts.yml]
evaluation_interval: 1m

tests:
  - name: Nothing fires while all is well, or for a restart of a minute.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1 0 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1 0 1x70 }
      - { series: 'fusebox_ready{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'fusebox_store_available{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'fusebox_leader{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'fusebox_leader{job="fusebox", instance="b"}', values: 0x70 }
      - { series: 'fusebox_store_available{job="fusebox", instance="b"}', values: 1x70 }
      - { series: 'fusebox_replica_version{job="fusebox", instance="a"}', values: 2x70 }
      - { series: 'fusebox_cluster_version{job="fusebox", instance="a"}', values: 2x70 }
      - { series: 'fusebox_job_failures_total{job="fusebox", instance="a"}', values: 2x70 }
      - { series: 'fusebox_capacity_refused_total{job="fusebox", instance="a"}', values: 2x70 }
      - { series: 'fusebox_relay_connected{job="fusebox-relay", instance="r"}', values: 1 0 1x70 }
      - { series: 'fusebox_relay_cache_ok{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_relay_emergency_switches{job="fusebox-relay", instance="r"}', values: 0x70 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 65m
        exp_samples: []

  - name: One replica of each kind fails, and then the other.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 0x20 }
      - { series: 'up{job="fusebox", instance="b"}', values: 1x9 0x10 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 0x20 }
      - { series: 'up{job="fusebox-relay", instance="s"}', values: 1x9 0x10 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxReplicaDown", alertstate="firing", severity="warning", job="fusebox", instance="a"}', value: 1 }
          - { labels: 'ALERTS{alertname="FuseboxRelayDown", alertstate="firing", severity="warning", job="fusebox-relay", instance="r"}', value: 1 }
      - expr: ALERTS{alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxDown", alertstate="firing", severity="critical"}', value: 1 }
          - { labels: 'ALERTS{alertname="FuseboxRelaysDown", alertstate="firing", severity="critical"}', value: 1 }

  - name: A failed database is one alert, and not three.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_ready{job="fusebox", instance="a"}', values: 0x20 }
      - { series: 'fusebox_store_available{job="fusebox", instance="a"}', values: 0x20 }
      - { series: 'fusebox_leader{job="fusebox", instance="a"}', values: 0x20 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxCannotSave", alertstate="firing", severity="critical", job="fusebox", instance="a"}', value: 1 }

  - name: The database works, but the server is neither ready nor the leader.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_store_available{job="fusebox", instance="a"}', values: 1x20 }
      - { series: 'fusebox_ready{job="fusebox", instance="a"}', values: 0x20 }
      - { series: 'fusebox_leader{job="fusebox", instance="a"}', values: 0x20 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxNotReady", alertstate="firing", severity="warning", job="fusebox", instance="a"}', value: 1 }
          - { labels: 'ALERTS{alertname="FuseboxNoLeader", alertstate="firing", severity="critical", job="fusebox"}', value: 1 }

  - name: A job fails once, and reads are refused for a long time.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_job_failures_total{job="fusebox", instance="a", job_name="expiry"}', values: 0 1x30 }
      - { series: 'fusebox_capacity_refused_total{job="fusebox", instance="a", kind="reads"}', values: 0+5x30 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxJobFailing", alertstate="firing", severity="warning", job="fusebox", instance="a", job_name="expiry"}', value: 1 }
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxOverCapacity", alertstate="firing", severity="warning", job="fusebox", instance="a", kind="reads"}', value: 1 }

  - name: An upgrade stops halfway.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_replica_version{job="fusebox", instance="a"}', values: 3x70 }
      - { series: 'fusebox_cluster_version{job="fusebox", instance="a"}', values: 2x70 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 59m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 60m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxUpgradeUnfinished", alertstate="firing", severity="warning", job="fusebox", instance="a"}', value: 1 }

  - name: A relay cannot write its cache.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_relay_cache_ok{job="fusebox-relay", instance="r"}', values: 0x10 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxRelayCacheFailing", alertstate="firing", severity="warning", job="fusebox-relay", instance="r"}', value: 1 }

  - name: An emergency file is expected during an outage, but not long after it.
    interval: 1m
    input_series:
      - { series: 'up{job="fusebox", instance="a"}', values: 1x70 }
      - { series: 'up{job="fusebox-relay", instance="r"}', values: 1x70 }
      - { series: 'fusebox_relay_connected{job="fusebox-relay", instance="r"}', values: 0x34 1x35 }
      - { series: 'fusebox_relay_emergency_switches{job="fusebox-relay", instance="r"}', values: 1x70 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 34m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxRelayCutOff", alertstate="firing", severity="critical", job="fusebox-relay", instance="r"}', value: 1 }
      - expr: ALERTS{alertstate="firing"}
        eval_time: 64m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 65m
        exp_samples:
          - { labels: 'ALERTS{alertname="FuseboxRelayEmergencyFileInForce", alertstate="firing", severity="warning", job="fusebox-relay", instance="r"}', value: 1 }
