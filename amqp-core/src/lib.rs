//! Messages, topology, configuration and the supervised connection of amqp-rabbit.
