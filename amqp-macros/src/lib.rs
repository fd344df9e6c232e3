//! The rabbit_listener and rabbit_test attributes of amqp-rabbit.
