use std::time::Duration;

use super::RetryPolicy;

/// The name of the delay ladder that all services share unless they set one of their own.
pub const DEFAULT_DELAY_LADDER: &str = "amqp-rabbit.delay";

/// Defaults and limits for sending, polling and request/reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TemplateSettings {
    /// The exchange for sends that name none. Default: the default exchange.
    pub exchange: String,
    /// The routing key for sends that name none.
    pub routing_key: String,
    /// The queue for receives that name none.
    pub receive_queue: Option<String>,
    /// The queue that replies arrive on. `None` uses direct reply-to.
    pub reply_queue: Option<String>,
    /// Whether a message that reaches no queue fails its send. Default: true.
    pub mandatory: bool,
    /// The deadline of one send, from the call to the confirm. Default: 30 s.
    pub send_timeout: Duration,
    /// How long a receive waits for a message. Default: zero, which asks once.
    pub receive_timeout: Duration,
    /// How long a request waits for its reply. Default: 5 s.
    pub reply_timeout: Duration,
    /// How failed sends are repeated. A repeat can duplicate the message. Default: no repeats.
    pub retry: Option<RetryPolicy>,
    /// The most sends that may be unconfirmed at once. Default: 8192.
    pub max_pending: usize,
    /// The most bytes that may be unconfirmed at once. Default: 64 MiB.
    pub max_pending_bytes: usize,
    /// The ladder that delayed messages and retries wait in. Its queues and exchanges are named `<this>.*`, so a
    /// service with one of its own needs no right on another's. Default: `amqp-rabbit.delay`.
    pub delay_ladder: String,
}

impl Default for TemplateSettings {
    fn default() -> Self {
        Self {
            exchange: String::new(),
            routing_key: String::new(),
            receive_queue: None,
            reply_queue: None,
            mandatory: true,
            send_timeout: Duration::from_secs(30),
            receive_timeout: Duration::ZERO,
            reply_timeout: Duration::from_secs(5),
            retry: None,
            max_pending: 8192,
            max_pending_bytes: 64 << 20,
            delay_ladder: DEFAULT_DELAY_LADDER.to_owned(),
        }
    }
}
