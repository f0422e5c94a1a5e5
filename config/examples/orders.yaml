# One of two linked buses; warehouse.yaml is the other. deploy/quickstart runs both.
data_dir: data/orders               # Relative to this file.
http: 127.0.0.1:8672                # The console, /metrics and /healthz.
listeners:
  - url: amqp://127.0.0.1:5672
buses:
  - name: Orders
    queues:
      - name: NewOrders
        max_failed_deliveries: 3    # Then the message moves to the exception destination.
    topic_spaces:
      - name: Prices
    aliases:
      - name: Billing               # Clients send to Billing and need not know where it is.
        target: Invoices
        target_bus: Warehouse
    foreign_buses:
      - name: Warehouse             # Its messages wait here while it is down.
        url: amqp://127.0.0.1:5673
    foreign_destinations:
      - name: Picks                 # Defaults for the address Picks?busName=Warehouse.
        bus: Warehouse
        default_priority: 7
