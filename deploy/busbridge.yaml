# The busbridge service's configuration. After a change, run:
#   sudo -u busbridge busbridge config check
#   sudo systemctl reload busbridge
# The manual is in /usr/share/doc/busbridge, with examples.
data_dir: /var/lib/busbridge

# The console, /metrics and /healthz:
# http: 127.0.0.1:8672

# A listener that is not on loopback needs users and TLS; see examples/secure.yaml.
listeners:
  - url: amqp://127.0.0.1:5672

buses:
  - name: Main
    queues:
      - name: Default.Queue
