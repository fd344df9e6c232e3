//! An in-memory AMQP 0-9-1 server that behaves as RabbitMQ does, for tests and development.
