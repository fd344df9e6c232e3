//! RabbitTemplate: confirmed sends, delays, polling and request/reply for amqp-rabbit.
