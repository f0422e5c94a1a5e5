"""The benchmark: busbridge beside RabbitMQ and Artemis, under one client. Start it with ./run."""
