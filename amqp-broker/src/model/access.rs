use std::collections::BTreeMap;

/// What a user may do in one virtual host. Each right is a regular expression that a name must match somewhere, so
/// anchor it with `^` and `$`. An empty one grants nothing. The default exchange is named `amq.default`.
///
/// ```
/// let shipping = amqp_broker::Permissions::none().write(r"^(shipped|amq\.default)$").read("^placed$");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permissions {
    /// The queues and exchanges that the user may declare and delete.
    pub configure: String,
    /// The exchanges that the user may publish to, and the destinations that it may bind.
    pub write: String,
    /// The queues that the user may consume and purge, and the exchanges that it may bind from.
    pub read: String,
}

impl Permissions {
    /// Every right on every name.
    pub fn all() -> Self {
        Self { configure: ".*".into(), write: ".*".into(), read: ".*".into() }
    }

    /// The right to connect, and no other.
    pub fn none() -> Self {
        Self { configure: String::new(), write: String::new(), read: String::new() }
    }

    /// Sets the names that may be declared and deleted.
    #[must_use]
    pub fn configure(self, pattern: impl Into<String>) -> Self {
        Self { configure: pattern.into(), ..self }
    }

    /// Sets the names that may be written to.
    #[must_use]
    pub fn write(self, pattern: impl Into<String>) -> Self {
        Self { write: pattern.into(), ..self }
    }

    /// Sets the names that may be read from.
    #[must_use]
    pub fn read(self, pattern: impl Into<String>) -> Self {
        Self { read: pattern.into(), ..self }
    }
}

/// The routing keys that a user may use on one topic exchange. With none set, it may use all.
///
/// In both regular expressions, `{username}` and `{vhost}` stand for those names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPermissions {
    /// The topic exchange.
    pub exchange: String,
    /// The keys that the user may publish with.
    pub write: String,
    /// The keys that the user may bind with.
    pub read: String,
}

impl TopicPermissions {
    /// No key at all on this exchange.
    pub fn on(exchange: impl Into<String>) -> Self {
        Self { exchange: exchange.into(), write: String::new(), read: String::new() }
    }

    /// Sets the keys that may be published with.
    #[must_use]
    pub fn write(self, pattern: impl Into<String>) -> Self {
        Self { write: pattern.into(), ..self }
    }

    /// Sets the keys that may be bound with.
    #[must_use]
    pub fn read(self, pattern: impl Into<String>) -> Self {
        Self { read: pattern.into(), ..self }
    }
}

/// Something that a user may have only so many of, in all virtual hosts together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UserLimit {
    /// Open connections.
    Connections,
    /// Open channels.
    Channels,
}

impl UserLimit {
    /// RabbitMQ's name for the limit, such as `max-channels`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connections => "max-connections",
            Self::Channels => "max-channels",
        }
    }
}

/// A user as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserInfo {
    /// The name.
    pub name: String,
    /// Tags, such as `management` or `impersonator`.
    pub tags: Vec<String>,
    /// The limits that are set. A negative one limits nothing.
    pub limits: BTreeMap<UserLimit, i64>,
    /// Its permissions, by virtual host. It cannot connect to any other.
    pub permissions: BTreeMap<String, Permissions>,
    /// Its topic permissions, by virtual host.
    pub topic_permissions: BTreeMap<String, Vec<TopicPermissions>>,
}
