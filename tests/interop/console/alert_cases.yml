rule_files: [../../../deploy/monitoring/alerts.yml]
tests:
  - name: a link that is down alerts, and one that an operator stopped does not
    interval: 1m
    input_series:
      - {series: 'busbridge_link_up{bus="A", name="Down"}', values: 0+0x10}
      - {series: 'busbridge_link_state{bus="A", name="Down", state="down"}', values: 1+0x10}
      - {series: 'busbridge_link_up{bus="A", name="Held"}', values: 0+0x10}
      - {series: 'busbridge_link_state{bus="A", name="Held", state="stopped"}', values: 1+0x10}
      - {series: 'busbridge_link_up{bus="A", name="Fine"}', values: 1+0x10}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="BusbridgeLinkDown", name="Down"}', value: 1}

  - name: old dead letters alert once, and an idle store is not slow
    interval: 1m
    input_series:
      - series: 'busbridge_queue_depth{kind="queue", name="_SYSTEM.Exception.Destination"}'
        values: 2+0x20
      - series: 'busbridge_queue_oldest_age_seconds{name="_SYSTEM.Exception.Destination"}'
        values: 1000+0x20
      - {series: 'busbridge_queue_oldest_age_seconds{name="Old"}', values: 1000+0x20}
      - {series: busbridge_store_commits_total, values: 5+0x20}
      - {series: busbridge_store_commit_seconds_total, values: 1+0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BusbridgeDeadLetters"}', value: 1}
          - {labels: '{alertname="BusbridgeMessagesWaiting"}', value: 1}

  - name: only a transaction that stays in doubt alerts
    interval: 1m
    input_series:
      - {series: 'busbridge_transaction_oldest_age_seconds{bus="Stuck"}', values: 0+60x10}
      - {series: 'busbridge_transaction_oldest_age_seconds{bus="Busy"}', values: 1+0x10}
    promql_expr_test:
      - expr: count by (alertname, bus) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="BusbridgeTransactionInDoubt", bus="Stuck"}', value: 1}
