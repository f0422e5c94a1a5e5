# A bus on a network, with TLS and roles. Add its users before starting it:
#   busbridge user add shop --group apps -c secure.yaml
log_format: json
limits:
  message_size: 16MiB
  connections: 2000
listeners:
  - url: amqps://0.0.0.0:5671
    certificate_file: tls/server.pem
    key_file: tls/server.key
    ca_file: tls/clients-ca.pem     # Lets clients log in with a certificate.
buses:
  - name: Shop
    connectors: [group:apps, billing]
    senders: [group:apps]           # The default for every destination of the bus.
    receivers: [group:apps]
    creators: [group:apps]
    administrators: [group:operators]
    queues:
      - name: Orders
      - name: Payments
        receivers: [billing]        # Replaces the bus's list.
    topic_spaces:
      - name: Prices
        topics:
          - name: wholesale         # This topic and all below it.
            inherit: false
            senders: [billing]
            receivers: [billing]
