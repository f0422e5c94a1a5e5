# One of two linked buses; orders.yaml is the other. deploy/quickstart runs both.
data_dir: data/warehouse
http: 127.0.0.1:8673
listeners:
  - url: amqp://127.0.0.1:5673
buses:
  - name: Warehouse
    queues:
      - name: Invoices
      - name: Picks
    topic_spaces:
      - name: Prices
    foreign_buses:
      - name: Orders                # Receiving needs no entry; replies and the mapping do.
        url: amqp://127.0.0.1:5672
        topic_space_mappings:
          - remote: Prices          # Subscribers here get what is published there.
            local: Prices
