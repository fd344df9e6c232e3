# RabbitMQ for local use: `docker compose up -d --wait`.
# AMQP is at amqp://guest:guest@localhost, and the management page at http://localhost:15672.
services:
  rabbitmq:
    image: rabbitmq:4.2-management
    ports:
      - "127.0.0.1:5672:5672"
      - "127.0.0.1:15672:15672"
    configs:
      - source: plugins
        target: /etc/rabbitmq/enabled_plugins
    healthcheck:
      # As root, this could create the Erlang cookie before the server does, which then cannot read it.
      test: ["CMD", "gosu", "rabbitmq", "rabbitmq-diagnostics", "-q", "check_port_connectivity"]
      interval: 2s
      retries: 30

configs:
  plugins:
    content: "[rabbitmq_management,rabbitmq_consistent_hash_exchange]."
