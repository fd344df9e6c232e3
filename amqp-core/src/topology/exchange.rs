use std::fmt;

use crate::message::{Table, Value};

pub(super) const ALTERNATE: &str = "alternate-exchange";
pub(super) const DELAYED_KIND: &str = "x-delayed-message";
pub(super) const DELAYED_TYPE: &str = "x-delayed-type";

/// How an exchange routes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExchangeKind {
    /// To the bindings whose key equals the message's.
    Direct,
    /// To the bindings whose pattern matches the message's key: `*` is one word, `#` any number.
    Topic,
    /// To every binding.
    Fanout,
    /// To the bindings that match the message's headers.
    Headers,
    /// A type from a plugin, such as `x-consistent-hash`.
    Custom(String),
}

impl ExchangeKind {
    /// The name that the broker knows this type by.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Direct => "direct",
            Self::Topic => "topic",
            Self::Fanout => "fanout",
            Self::Headers => "headers",
            Self::Custom(name) => name,
        }
    }
}

/// The four standard names are read in any letter case; any other is a custom type.
impl From<&str> for ExchangeKind {
    fn from(name: &str) -> Self {
        [Self::Direct, Self::Topic, Self::Fanout, Self::Headers]
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(name))
            .unwrap_or_else(|| Self::Custom(name.to_owned()))
    }
}

impl From<String> for ExchangeKind {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for ExchangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// An exchange to declare. [`ExchangeBuilder`] makes one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its name.
    pub name: String,
    /// How it routes.
    pub kind: ExchangeKind,
    /// Whether it survives a broker restart.
    pub durable: bool,
    /// Whether it is deleted when its last binding is.
    pub auto_delete: bool,
    /// Whether only other exchanges can send to it.
    pub internal: bool,
    /// Whether it uses the delayed-message plugin where the broker has it.
    pub delayed: bool,
    /// Its arguments, without the plugin's `x-delayed-type`.
    pub arguments: Table,
}

impl Exchange {
    /// The same exchange as the delay plugin declares it.
    pub(crate) fn for_plugin(&self) -> Self {
        let mut exchange = Self { kind: ExchangeKind::Custom(DELAYED_KIND.into()), ..self.clone() };
        exchange.arguments.insert(DELAYED_TYPE, self.kind.as_str());
        exchange
    }

    /// The exchange that gets the messages that this one cannot route.
    pub fn alternate(&self) -> Option<&str> {
        self.arguments.get(ALTERNATE)?.as_str()
    }
}

/// Its name, so that an exchange can stand wherever one is named.
impl AsRef<str> for Exchange {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

/// Builds an [`Exchange`], which is durable unless you say otherwise.
///
/// ```
/// use amqp_core::{ExchangeBuilder, ExchangeKind};
///
/// let orders = ExchangeBuilder::topic("orders").alternate("orders.unrouted").build();
/// assert_eq!(orders.kind, ExchangeKind::Topic);
/// assert!(orders.durable);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExchangeBuilder(Exchange);

impl ExchangeBuilder {
    /// An exchange that routes by equal keys.
    #[doc(alias = "direct_exchange")]
    pub fn direct(name: impl Into<String>) -> Self {
        Self::custom(name, ExchangeKind::Direct)
    }

    /// An exchange that routes by key patterns.
    #[doc(alias = "topic_exchange")]
    pub fn topic(name: impl Into<String>) -> Self {
        Self::custom(name, ExchangeKind::Topic)
    }

    /// An exchange that routes to every binding.
    #[doc(alias = "fanout_exchange")]
    pub fn fanout(name: impl Into<String>) -> Self {
        Self::custom(name, ExchangeKind::Fanout)
    }

    /// An exchange that routes by headers.
    #[doc(alias = "headers_exchange")]
    pub fn headers(name: impl Into<String>) -> Self {
        Self::custom(name, ExchangeKind::Headers)
    }

    /// An exchange of any type, such as `"x-consistent-hash"`.
    pub fn custom(name: impl Into<String>, kind: impl Into<ExchangeKind>) -> Self {
        Self(Exchange {
            name: name.into(),
            kind: kind.into(),
            durable: true,
            auto_delete: false,
            internal: false,
            delayed: false,
            arguments: Table::new(),
        })
    }

    /// Sets whether it survives a broker restart.
    pub fn durable(mut self, durable: bool) -> Self {
        self.0.durable = durable;
        self
    }

    /// Deletes it when its last binding is removed.
    pub fn auto_delete(mut self) -> Self {
        self.0.auto_delete = true;
        self
    }

    /// Lets only other exchanges send to it.
    pub fn internal(mut self) -> Self {
        self.0.internal = true;
        self
    }

    /// Uses the delayed-message plugin where the broker has it. Delays work on any exchange without this.
    pub fn delayed(mut self) -> Self {
        self.0.delayed = true;
        self
    }

    /// Passes the messages that it cannot route to another exchange.
    pub fn alternate(self, exchange: impl AsRef<str>) -> Self {
        self.with_argument(ALTERNATE, exchange.as_ref())
    }

    /// Sets any argument.
    pub fn with_argument(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with_arguments([(name, value)])
    }

    /// Sets several arguments.
    pub fn with_arguments(
        mut self,
        arguments: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Self {
        self.0.arguments.extend(arguments);
        self
    }

    /// The exchange. A custom `x-delayed-message` one becomes a [delayed](Self::delayed) one of its `x-delayed-type`.
    pub fn build(self) -> Exchange {
        let mut exchange = self.0;
        if exchange.kind.as_str() == DELAYED_KIND
            && let Some(kind) = exchange.arguments.get(DELAYED_TYPE).and_then(Value::as_str)
        {
            exchange.kind = kind.into();
            exchange.delayed = true;
            exchange.arguments.remove(DELAYED_TYPE);
        }
        exchange
    }
}

impl From<ExchangeBuilder> for Exchange {
    fn from(builder: ExchangeBuilder) -> Self {
        builder.build()
    }
}
