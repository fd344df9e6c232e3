use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use super::queue::{
    ANONYMOUS_PREFIX, DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY, DELIVERY_LIMIT, NO_DELIVERY_LIMIT, QUEUE_TYPE,
};
use super::{BindingBuilder, ExchangeBuilder, Overflow, Queue, Topology};
use crate::message::{Table, Value};

/// Builds a [`Queue`] with the arguments that you ask for and no others, so that it matches a Java declaration.
///
/// ```
/// use std::time::Duration;
/// use amqp_core::QueueBuilder;
///
/// let unpaid = QueueBuilder::durable("orders.unpaid")
///     .ttl(Duration::from_secs(900))
///     .dead_letter_exchange("orders.dlx")
///     .build();
/// assert_eq!(unpaid.arguments.to_string(), "{x-dead-letter-exchange: orders.dlx, x-message-ttl: 900000}");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueBuilder(Queue);

impl QueueBuilder {
    /// A queue that survives a broker restart.
    pub fn durable(name: impl Into<String>) -> Self {
        Self(Queue {
            name: name.into(),
            durable: true,
            exclusive: false,
            auto_delete: false,
            arguments: Table::new(),
            lifts_delivery_limit: false,
        })
    }

    /// A queue that is gone after a broker restart. RabbitMQ 4.3 refuses one that is not also exclusive.
    pub fn non_durable(name: impl Into<String>) -> Self {
        Self(Queue { durable: false, ..Self::durable(name).0 })
    }

    /// An exclusive, auto-delete queue with a unique name. The name is made here, so it outlasts a reconnect.
    #[doc(alias = "AnonymousQueue")]
    pub fn anonymous() -> Self {
        // Each `RandomState` has its own keys, which the operating system seeds.
        let random = || RandomState::new().hash_one(SystemTime::now());
        Self::non_durable(format!("{ANONYMOUS_PREFIX}{:016x}{:016x}", random(), random())).exclusive().auto_delete()
    }

    /// Keeps it to the connection that declares it, and deletes it when that closes.
    pub fn exclusive(mut self) -> Self {
        self.0.exclusive = true;
        self
    }

    /// Deletes it when its last consumer leaves.
    pub fn auto_delete(mut self) -> Self {
        self.0.auto_delete = true;
        self
    }

    /// Expires messages that have waited this long (`x-message-ttl`).
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with_argument("x-message-ttl", milliseconds(ttl))
    }

    /// Deletes the queue once it has been unused for this long (`x-expires`).
    pub fn expires(self, unused_for: Duration) -> Self {
        self.with_argument("x-expires", milliseconds(unused_for))
    }

    /// Limits the number of waiting messages (`x-max-length`).
    pub fn max_length(self, messages: u64) -> Self {
        self.with_argument("x-max-length", long(messages.into()))
    }

    /// Limits the total size of the waiting bodies (`x-max-length-bytes`).
    pub fn max_length_bytes(self, bytes: u64) -> Self {
        self.with_argument("x-max-length-bytes", int_or_long(bytes.into()))
    }

    /// Sets what happens at either limit (`x-overflow`).
    pub fn overflow(self, overflow: Overflow) -> Self {
        self.with_argument("x-overflow", overflow.as_str())
    }

    /// Sends rejected, expired and dropped messages to this exchange (`x-dead-letter-exchange`).
    pub fn dead_letter_exchange(self, exchange: impl AsRef<str>) -> Self {
        self.with_argument(DEAD_LETTER_EXCHANGE, exchange.as_ref())
    }

    /// Gives dead letters this key in place of their own (`x-dead-letter-routing-key`).
    pub fn dead_letter_routing_key(self, key: impl AsRef<str>) -> Self {
        self.with_argument(DEAD_LETTER_ROUTING_KEY, key.as_ref())
    }

    /// Gives a classic queue priorities from 0 to this one (`x-max-priority`).
    pub fn max_priority(self, priority: u8) -> Self {
        self.with_argument("x-max-priority", i32::from(priority))
    }

    /// Makes it a classic queue, whatever the virtual host's default is (`x-queue-type`).
    pub fn classic(self) -> Self {
        self.with_argument(QUEUE_TYPE, "classic")
    }

    /// Makes it a replicated quorum queue (`x-queue-type`).
    pub fn quorum(self) -> Self {
        self.with_argument(QUEUE_TYPE, "quorum")
    }

    /// Makes it a stream: a log that keeps its messages after they are read (`x-queue-type`).
    pub fn stream(self) -> Self {
        self.with_argument(QUEUE_TYPE, "stream")
    }

    /// Makes a quorum queue dead-letter a message that came back more often than this (`x-delivery-limit`).
    pub fn delivery_limit(self, limit: u32) -> Self {
        self.with_argument(DELIVERY_LIMIT, int_or_long(limit.into()))
    }

    /// Keeps a message however often it is viewed and put back, as a queue of dead letters should. By default, a quorum
    /// queue drops one after 20 views. Call this after [`quorum`](Self::quorum), if you call that.
    ///
    /// A queue with no type gets the highest `x-delivery-limit` only if the virtual host's default makes it a quorum
    /// queue. One that exists without that argument stays as it is. A policy can still set a limit.
    pub fn without_delivery_limit(mut self) -> Self {
        if self.0.is_quorum() {
            return self.with_argument(DELIVERY_LIMIT, NO_DELIVERY_LIMIT);
        }
        self.0.lifts_delivery_limit = !self.0.arguments.contains_key(QUEUE_TYPE);
        self
    }

    /// Delivers to one consumer at a time, with the others on standby (`x-single-active-consumer`).
    pub fn single_active_consumer(self) -> Self {
        self.with_argument("x-single-active-consumer", true)
    }

    /// Asks a classic queue to keep its messages on disk (`x-queue-mode`). RabbitMQ ignores this from 3.12 on.
    pub fn lazy(self) -> Self {
        self.with_argument("x-queue-mode", "lazy")
    }

    /// Sets any argument.
    pub fn with_argument(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.arguments.insert(name, value);
        self
    }

    /// Sets several arguments.
    pub fn with_arguments(self, arguments: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Self {
        arguments.into_iter().fold(self, |builder, (name, value)| builder.with_argument(name, value))
    }

    /// The queue.
    pub fn build(self) -> Queue {
        self.0
    }

    /// The queue, together with a direct dead-letter exchange, the queue `<name>.dlq` and the binding between them.
    ///
    /// The exchange is `<name>.dlx` and the key is `<name>`, unless you have set them. The dead-letter queue of a quorum
    /// queue is a quorum queue, and that of an anonymous queue ends with the connection. It is declared
    /// [without a delivery limit](Self::without_delivery_limit).
    ///
    /// ```
    /// use amqp_core::QueueBuilder;
    ///
    /// let topology = QueueBuilder::durable("orders").with_dead_letter_queue();
    /// assert_eq!(topology.queue("orders").and_then(|queue| queue.dead_letter_exchange()), Some("orders.dlx"));
    /// assert!(topology.queue("orders.dlq").is_some());
    /// ```
    #[must_use]
    pub fn with_dead_letter_queue(self) -> Topology {
        let source = &self.0;
        let name = format!("{}.dlq", source.name);
        let dead_letters = if source.is_anonymous() {
            Self::non_durable(name).exclusive()
        } else if source.is_quorum() {
            Self::durable(name).quorum().without_delivery_limit()
        } else {
            Self::durable(name).without_delivery_limit()
        }
        .build();

        let exchange = source.dead_letter_exchange().map_or_else(|| format!("{}.dlx", source.name), str::to_owned);
        let mut topology = Topology::new();
        // The default exchange cannot be declared or bound: it routes by queue name.
        let default_key = if exchange.is_empty() { &dead_letters.name } else { &source.name };
        let key = source.dead_letter_routing_key().unwrap_or(default_key).to_owned();
        if !exchange.is_empty() {
            let mut direct = ExchangeBuilder::direct(&exchange).build();
            direct.auto_delete = source.is_anonymous() && source.dead_letter_exchange().is_none();
            topology = topology.with(direct).with(BindingBuilder::bind(&dead_letters).to(&exchange).with(&key));
        }
        topology.with(dead_letters).with(self.dead_letter_exchange(exchange).dead_letter_routing_key(key))
    }
}

impl From<QueueBuilder> for Queue {
    fn from(builder: QueueBuilder) -> Self {
        builder.build()
    }
}

/// Rounded up, because a time of zero has a meaning of its own.
fn milliseconds(duration: Duration) -> Value {
    int_or_long(duration.as_nanos().div_ceil(1_000_000))
}

/// The `int` that Spring sends, where the number fits one.
fn int_or_long(number: u128) -> Value {
    i32::try_from(number).map_or_else(|_| long(number), Value::I32)
}

fn long(number: u128) -> Value {
    Value::I64(i64::try_from(number).unwrap_or(i64::MAX))
}
