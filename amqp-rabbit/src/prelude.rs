//! What most programs use: `use amqp_rabbit::prelude::*`.

pub use std::time::Duration;

pub use crate::{
    AckMode, Acknowledgment, AppHandle, Batch, Binding, BindingBuilder, BoxError, Bytes, CircuitBreaker, Compress,
    Confirm, Converters, DeadLetter, Delivery, DeliveryInfo, DeliveryMode, Event, Exchange, ExchangeBuilder,
    HandlerError, HandlerResult, Header, Health, Listener, ListenerSettings, Message, MessageProperties, Middleware,
    Next, Outcome, Overflow, Payload, Queue, QueueBuilder, RabbitAdmin, RabbitApp, RabbitConfig, RabbitTemplate,
    RateLimit, ReceiveError, RequestError, RetryPolicy, Returned, RunningApp, SendError, SharedListener,
    SharedListeners, State, Topology, TopologyMode, Value, async_trait, rabbit_handler, rabbit_listener,
};
