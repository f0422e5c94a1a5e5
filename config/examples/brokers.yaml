# A bus between a WebSphere bus, a RabbitMQ broker and MQ Light clients.
listeners:
  - url: amqp://127.0.0.1:5672
  - url: amqp://127.0.0.1:5682
    dialect: mqlight
buses:
  - name: Hub
    queues:
      - name: Orders
        delivery_mode: persistent   # Stored even if the sender did not ask for it.
        max_depth: 100000           # Further sends are rejected.
        exception_destination: Orders.Failed
      - name: Orders.Failed
      - name: Replies
    aliases:
      - name: Payments              # Still on WebSphere. To move it, make it a queue.
        target: PAYMENTS
        target_bus: Legacy
    foreign_buses:
      - name: Legacy
        kind: jms                   # The JMS connector connects to a listener of this bridge.
        pull:
          - from: ORDERS            # A queue over there,
            to: Orders              # and an address here.
      - name: Cloud
        kind: rabbitmq
        url:                        # Tried in turn.
          - amqps://rabbit-1.example.com
          - amqps://rabbit-2.example.com
        user: bridge
        password_file: cloud.secret
        pull:
          - from: replies
            to: Replies
