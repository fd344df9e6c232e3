//! Listeners, retry, parking and the application runtime of amqp-rabbit.
