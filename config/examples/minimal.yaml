# One bus with one queue. Clients connect to amqp://127.0.0.1:5672, and messages are stored in
# the folder `data` beside this file.
buses:
  - name: Main
    queues:
      - name: Orders
