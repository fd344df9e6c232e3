use std::fmt;

use super::{Exchange, Queue};
use crate::message::{Table, Value};

pub(super) const MATCH: &str = "x-match";

/// Where a binding leads. A plain name converts to a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// The queue with this name.
    Queue(String),
    /// The exchange with this name.
    Exchange(String),
}

impl Destination {
    /// The name of the queue or exchange.
    pub fn name(&self) -> &str {
        let (Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(name) => write!(f, "queue {name:?}"),
            Self::Exchange(name) => write!(f, "exchange {name:?}"),
        }
    }
}

macro_rules! destinations {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Destination {
            fn from(named: $source) -> Self {
                Self::$variant(AsRef::<str>::as_ref(&named).to_owned())
            }
        }
    )*};
}

destinations!(&Queue => Queue, &str => Queue, String => Queue, &String => Queue, &Exchange => Exchange);

/// A route from an exchange to a queue or another exchange. [`BindingBuilder`] makes one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Binding {
    /// The exchange that messages come from.
    pub source: String,
    /// Where they go.
    pub destination: Destination,
    /// The key or pattern to match.
    pub routing_key: String,
    /// The headers to match, or a custom exchange's arguments.
    pub arguments: Table,
}

impl Binding {
    /// Sets an argument, for an exchange of a custom type.
    #[must_use]
    pub fn with_argument(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.insert(name, value);
        self
    }
}

/// Builds a [`Binding`]: what to bind, to which exchange, for which messages.
///
/// ```
/// use amqp_core::{BindingBuilder, ExchangeBuilder, QueueBuilder};
///
/// let orders = ExchangeBuilder::topic("orders").build();
/// let placed = QueueBuilder::durable("orders.placed").build();
///
/// let by_key = BindingBuilder::bind(&placed).to(&orders).with("order.*");
/// let by_name = BindingBuilder::bind("orders.placed").to("orders").with("order.*");
/// assert_eq!(by_key, by_name);
///
/// let by_headers = BindingBuilder::bind("reports").to("documents").where_any([("format", "pdf"), ("type", "report")]);
/// assert_eq!(by_headers.arguments.to_string(), "{format: pdf, type: report, x-match: any}");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BindingBuilder(Destination);

impl BindingBuilder {
    /// Starts from what receives the messages: a `&Queue`, an `&Exchange` or the name of a queue.
    pub fn bind(destination: impl Into<Destination>) -> Self {
        Self(destination.into())
    }

    /// Starts from the name of an exchange that receives the messages.
    pub fn bind_exchange(name: impl AsRef<str>) -> Self {
        Self(Destination::Exchange(name.as_ref().to_owned()))
    }

    /// Sets where the messages come from: an `&Exchange` or its name. For a fanout exchange, that is all.
    pub fn to(self, exchange: impl AsRef<str>) -> BindingRule {
        let source = exchange.as_ref().to_owned();
        BindingRule(Binding { source, destination: self.0, routing_key: String::new(), arguments: Table::new() })
    }
}

/// The last step of a [`BindingBuilder`]: which messages pass.
#[derive(Clone, Debug)]
#[must_use]
pub struct BindingRule(Binding);

impl BindingRule {
    /// Passes messages with this key (direct exchange) or whose key matches this pattern (topic exchange).
    pub fn with(self, routing_key: impl Into<String>) -> Binding {
        Binding { routing_key: routing_key.into(), ..self.0 }
    }

    /// One binding for each key or pattern.
    pub fn with_keys(self, routing_keys: impl IntoIterator<Item = impl Into<String>>) -> Vec<Binding> {
        routing_keys.into_iter().map(|key| self.clone().with(key)).collect()
    }

    /// Passes messages whose key is the name of the destination.
    pub fn with_queue_name(self) -> Binding {
        let name = self.0.destination.name().to_owned();
        self.with(name)
    }

    /// Passes messages that have all of these headers. [`Value::Void`] matches any value.
    pub fn where_all(self, headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Binding {
        self.matching("all", headers.into_iter().collect())
    }

    /// Passes messages that have at least one of these headers. [`Value::Void`] matches any value.
    pub fn where_any(self, headers: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>) -> Binding {
        self.matching("any", headers.into_iter().collect())
    }

    /// The binding with an empty key, as a fanout exchange takes it.
    pub fn build(self) -> Binding {
        self.0
    }

    fn matching(self, mode: &str, headers: Table) -> Binding {
        Binding { arguments: headers, ..self.0 }.with_argument(MATCH, mode)
    }
}

impl From<BindingRule> for Binding {
    fn from(rule: BindingRule) -> Self {
        rule.build()
    }
}
