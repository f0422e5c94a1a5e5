# Prometheus alert rules for busbridge. They expect the scrape job to be named "busbridge".
groups:
  - name: busbridge
    rules:
      - alert: BusbridgeDown
        expr: up{job="busbridge"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "Read its log. A standby that is not on loopback also shows as down."

      - alert: BusbridgeNoneActive
        expr: max by (job) (busbridge_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Only standbys are running"
          description: "None has taken over the store. Check PostgreSQL."

      - alert: BusbridgeStoreStalled
        expr: busbridge_store_stalled == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot commit, so it accepts nothing durable"
          description: "The disk is full or the database is out of reach. Its log says which."

      - alert: BusbridgeShortOfDisk
        expr: busbridge_store_short_of_space == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Producers on {{ $labels.instance }} are waiting for disk space"
          description: "Free some space, or drain the deepest queues."

      - alert: BusbridgeDiskFilling
        expr: predict_linear(busbridge_store_free_disk_bytes[30m], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within four hours"
          description: "'busbridge destination list' shows where messages are waiting."

      - alert: BusbridgeMemoryNearLimit
        expr: busbridge_message_memory_bytes / busbridge_message_memory_limit_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Producers on {{ $labels.instance }} will soon wait for memory"
          description: "Drain the deepest queues, or raise limits.total_memory."

      - alert: BusbridgeSlowCommits
        expr: >
          rate(busbridge_store_commit_seconds_total[5m])
          / rate(busbridge_store_commits_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}"
          description: "Every durable send waits for one. Check the disk or the database."

      - alert: BusbridgeLinkDown
        expr: busbridge_link_up == 0 unless ignoring (state) busbridge_link_state{state="stopped"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.bus }} to {{ $labels.name }} is down"
          description: "Messages wait and are not lost. 'busbridge link show' gives the last error."

      - alert: BusbridgeMessagesWaiting
        expr: busbridge_queue_oldest_age_seconds{name!="_SYSTEM.Exception.Destination"} > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A message has waited {{ $value | humanizeDuration }} on {{ $labels.kind }}
            {{ $labels.name }} of {{ $labels.bus }}
          description: "Its consumers are absent or slow, or its link is down or blocked."

      - alert: BusbridgeTransactionInDoubt
        expr: busbridge_transaction_oldest_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: >-
            A transaction on {{ $labels.bus }} has been in doubt for {{ $value | humanizeDuration }}
          description: "Start its application server, or see 'busbridge transaction list'."

      - alert: BusbridgeDeadLetters
        expr: busbridge_queue_depth{kind="queue", name="_SYSTEM.Exception.Destination"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bus }} holds {{ $value }} dead letters"
          description: "'busbridge message list' gives each reason; 'message replay' returns them."

      - alert: BusbridgeDeliveriesFailing
        expr: increase(busbridge_queue_dead_lettered_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Messages from {{ $labels.name }} of {{ $labels.bus }} became dead letters"
          description: "They are on its exception destination."

      - alert: BusbridgeMessagesExpiring
        expr: increase(busbridge_queue_expired_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Messages are expiring on {{ $labels.name }} of {{ $labels.bus }}"
          description: "Nobody took them within their lifetime."
