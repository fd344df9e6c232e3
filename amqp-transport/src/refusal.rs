//! The one place that reads RabbitMQ's error texts. A reply code alone says too little: 404 is a missing queue, but
//! also a queue whose node is down.

use crate::BrokerError;

/// Why the broker closed a channel or a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal<'a> {
    /// An operator closed the connection, or the node is shutting down (320).
    Forced,
    /// The user lacks a right, or the login is wrong (403).
    AccessRefused,
    /// The token that the connection logged in with has expired (403).
    LoginExpired,
    /// The queue has an exclusive consumer, or has a consumer while we ask to be exclusive (403).
    ExclusiveUse,
    /// The queue does not exist (404).
    NoQueue,
    /// The exchange does not exist (404).
    NoExchange,
    /// The queue exists, but its node is down (404).
    Unavailable,
    /// The queue is exclusive to another connection (405).
    Locked,
    /// The queue or exchange exists with other settings (406).
    Inequivalent {
        /// The setting that differs.
        argument: &'a str,
        /// The value that was declared.
        ours: &'a str,
        /// The value that the broker has.
        existing: &'a str,
    },
    /// No plugin provides the exchange type (406, or 503 from RabbitMQ 3).
    UnknownExchangeType,
    /// A delivery stayed unsettled for longer than the consumer time-out (406).
    ConsumerTimeout,
    /// A body is larger than the broker allows (406).
    TooLarge {
        /// The largest size that it allows, in bytes.
        limit: usize,
    },
    /// Any other broken rule, such as someone else's `user_id` (406).
    PreconditionFailed,
    /// The user, the virtual host or the node has as many connections as it may (530).
    ConnectionLimit,
    /// The virtual host is missing or forbidden, or another limit is reached (530).
    NotAllowed,
    /// The broker has turned a deprecated feature off (541).
    Deprecated,
    /// One of the broker's processes crashed (541).
    InternalError,
    /// None of the above.
    Other,
}

impl<'a> Refusal<'a> {
    /// Reads a reply code and its text.
    pub fn classify(code: u16, text: &'a str) -> Self {
        // The text quotes names that users chose, so each phrase is looked for only where RabbitMQ writes it.
        let sentence = text.split_once(" - ").map_or(text, |(_, sentence)| sentence);
        let before_names = sentence.split('\'').next().unwrap_or_default();
        let after_names = sentence.rsplit('\'').next().unwrap_or_default();
        match code {
            320 => Self::Forced,
            // "...: Provided JWT token has expired" follows. That is its only error here, and long names cut it off.
            403 if after_names.contains("oauth2 returned an error") => Self::LoginExpired,
            403 if after_names.contains("token has expired") => Self::LoginExpired,
            403 if after_names.contains("exclusive use") => Self::ExclusiveUse,
            403 => Self::AccessRefused,
            404 if before_names.starts_with("no queue") => Self::NoQueue,
            404 if before_names.starts_with("no exchange") => Self::NoExchange,
            404 => Self::Unavailable,
            405 => Self::Locked,
            406 | 503 if before_names.contains("exchange type") => Self::UnknownExchangeType,
            406 if before_names.starts_with("delivery acknowledgement on channel") => Self::ConsumerTimeout,
            406 => {
                Self::inequivalent(sentence).or_else(|| Self::too_large(sentence)).unwrap_or(Self::PreconditionFailed)
            }
            530 if after_names.contains("connection limit (") => Self::ConnectionLimit,
            530 => Self::NotAllowed,
            541 if text.contains("deprecated") => Self::Deprecated,
            541 => Self::InternalError,
            _ => Self::Other,
        }
    }

    /// Reads "inequivalent arg 'A' for queue 'Q' in vhost 'V': received X but current is Y".
    fn inequivalent(sentence: &'a str) -> Option<Self> {
        let (argument, rest) = sentence.strip_prefix("inequivalent arg '")?.split_once('\'')?;
        // A long name pushes the values past the 255 bytes that a reply text may have.
        let values = rest.rsplit_once(": received ").and_then(|(_, values)| values.split_once(" but current is "));
        let (ours, existing) = values.unwrap_or(("one value", "another"));
        Some(Self::Inequivalent {
            argument,
            ours: ours.trim_start_matches("the value "),
            existing: existing.trim_start_matches("the value "),
        })
    }

    /// Reads "message size N is larger than configured max size M". At RabbitMQ's own limit, "configured" is left out.
    fn too_large(sentence: &str) -> Option<Self> {
        let (_, limit) = sentence.strip_prefix("message size ")?.rsplit_once(" max size ")?;
        Some(Self::TooLarge { limit: limit.parse().ok()? })
    }

    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Forced | Self::InternalError | Self::LoginExpired | Self::ConnectionLimit)
    }
}

/// Whether a close is about who the user is, what it may do, or a limit that an operator has set.
pub(crate) fn is_denial(code: u16, text: &str) -> bool {
    match Refusal::classify(code, text) {
        Refusal::AccessRefused | Refusal::LoginExpired | Refusal::ConnectionLimit | Refusal::NotAllowed => true,
        Refusal::PreconditionFailed => text.contains("queue limit in vhost") || text.contains("user_id property"),
        _ => false,
    }
}

impl BrokerError {
    /// What a broker with this size limit answers to a larger body.
    pub fn too_large(size: usize, limit: usize) -> Self {
        let text = format!("PRECONDITION_FAILED - message size {size} is larger than configured max size {limit}");
        Self::Refused { code: 406, text }
    }

    /// Whether a topic permission has refused a routing key. Other keys of that exchange may be allowed.
    pub fn is_about_a_topic(&self) -> bool {
        matches!(self, Self::Refused { code: 403, text } if text.contains("to topic '"))
    }

    /// Whether the broker closed a channel over this exchange, or under topic permissions over this routing key.
    pub fn is_about(&self, exchange: &str, routing_key: &str) -> bool {
        let Self::Refused { code: 403 | 404, text } = self else { return false };
        let exchange = if exchange.is_empty() { "amq.default" } else { exchange };
        if !text.contains(&format!("exchange '{exchange}'")) {
            return false;
        }
        !self.is_about_a_topic() || text.contains(&format!("to topic '{routing_key}'"))
    }
}

#[cfg(test)]
mod tests {
    use super::{Refusal::*, *};

    #[test]
    fn texts_with_one_code_are_told_apart_whatever_the_names_say() {
        let expired = "ACCESS_REFUSED - write access to exchange 'a' in vhost '/' refused for user 'app', backend \
                       rabbit_auth_backend_oauth2 returned an error: Provided JWT token has expired at timestamp 7";
        let clash = "PRECONDITION_FAILED - inequivalent arg 'durable' for queue 'exchange type' in vhost '/': \
                     received 'true' but current is 'false'";
        for (code, text, refusal) in [
            (404, "NOT_FOUND - no queue 'a' in vhost '/'", NoQueue),
            (404, "NOT_FOUND - no exchange 'no queue' in vhost '/'", NoExchange),
            (404, "NOT_FOUND - home node 'n' of durable queue 'no queue' in vhost '/' is down", Unavailable),
            (403, "ACCESS_REFUSED - queue 'a' in vhost '/' in exclusive use", ExclusiveUse),
            (403, "ACCESS_REFUSED - access to queue 'exclusive use' in vhost '/' refused for user 'u'", AccessRefused),
            (403, expired, LoginExpired),
            (403, &expired[..expired.len() - 40], LoginExpired),
            (503, "COMMAND_INVALID - unknown exchange type 'x-delayed-message'", UnknownExchangeType),
            (406, clash, Inequivalent { argument: "durable", ours: "'true'", existing: "'false'" }),
            (406, "PRECONDITION_FAILED - message size 9 is larger than configured max size 8", TooLarge { limit: 8 }),
            (406, "PRECONDITION_FAILED - message size 9 is larger than max size 8", TooLarge { limit: 8 }),
            (406, "PRECONDITION_FAILED - user_id property set to ' max size 8'", PreconditionFailed),
            (530, "NOT_ALLOWED - connection refused: node connection limit (9) is reached", ConnectionLimit),
            (530, "NOT_ALLOWED - access to vhost 'connection limit' refused for user 'u'", NotAllowed),
            (530, "NOT_ALLOWED - vhost connection limit not found", NotAllowed),
            (541, "INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.", Deprecated),
            (541, "INTERNAL_ERROR", InternalError),
        ] {
            assert_eq!(Refusal::classify(code, text), refusal, "{text}");
        }
    }

    #[test]
    fn a_refusal_is_about_the_exchange_and_topic_that_it_names() {
        let refused = |code, text: &str| BrokerError::Refused { code, text: text.into() };
        let missing = refused(404, "NOT_FOUND - no exchange 'orders' in vhost '/'");
        assert!(missing.is_about("orders", "any"));
        assert!(!missing.is_about("order", "any"));

        let topic = refused(403, "ACCESS_REFUSED - write access to topic 'a.b' in exchange 'orders' refused");
        assert!(topic.is_about("orders", "a.b"));
        assert!(!topic.is_about("orders", "a"));

        assert!(refused(403, "ACCESS_REFUSED - write access to exchange 'amq.default' refused").is_about("", "q"));
    }
}
