//! A handler's failure, and what it asks for.

use std::{any::Any, error::Error, fmt, sync::Arc, time::Duration};

use amqp_core::{BoxError, Converters, Message};
use serde::Serialize;

/// What a failure asks the listener to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disposition {
    /// Try again as the retry policy says, then give the message to the recoverer.
    Retry,
    /// Try again through the broker after this long, if the policy has an attempt left.
    RetryAfter(Duration),
    /// Nothing has failed: run the same attempt again after this long.
    Busy(Duration),
    /// Give the message to the recoverer now.
    Fatal,
    /// The message does not fit the handler's parameters. It goes to the recoverer now.
    Undecodable,
    /// Put the message back in its queue now.
    Requeue,
    /// Ack the message, and keep no copy.
    Discard,
}

/// A handler's error. Any error converts into one with `?`, and is then retried.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*}; use std::time::Duration;
/// async fn on_payment(Payload(cents): Payload<i64>) -> Result<(), HandlerError> {
///     match cents {
///         ..0 => Err(HandlerError::fatal("a negative amount never gets better")),
///         0 => Err(HandlerError::discard()),
///         1_000_000.. => Err(HandlerError::retry_after(Duration::from_secs(600), "awaiting approval")),
///         _ => Ok(std::fs::write("payment.txt", cents.to_string())?),
///     }
/// }
/// # Listener::new(on_payment);
/// ```
#[derive(Clone)]
pub struct HandlerError {
    disposition: Disposition,
    cause: Arc<dyn Error + Send + Sync>,
    /// The body of the reply that carries it to the caller.
    pub(crate) reply: Option<Box<Message>>,
}

impl HandlerError {
    fn new(disposition: Disposition, cause: impl Into<BoxError>) -> Self {
        Self { disposition, cause: cause.into().into(), reply: None }
    }

    /// Try again as the retry policy says. This is what `?` does.
    pub fn retry(cause: impl Into<BoxError>) -> Self {
        Self::new(Disposition::Retry, cause)
    }

    /// Try again after `delay`, through the broker. It counts as one of the policy's attempts.
    pub fn retry_after(delay: Duration, cause: impl Into<BoxError>) -> Self {
        Self::new(Disposition::RetryAfter(delay), cause)
    }

    /// Something that the handler needs is busy, as after an HTTP 429: run it again after `wait`, 100 ms at least.
    ///
    /// That is no failure. It uses no attempt and does not count toward the circuit breaker, however often it comes.
    /// A message keeps its slot and its place for up to the listener's [`max_wait`](crate::Listener::max_wait). For a
    /// longer time it waits in the broker, and later messages pass it.
    pub fn busy(wait: Duration, cause: impl Into<BoxError>) -> Self {
        Self::new(Disposition::Busy(wait), cause)
    }

    /// Do not retry: give the message to the recoverer, which by default parks it.
    pub fn fatal(cause: impl Into<BoxError>) -> Self {
        Self::new(Disposition::Fatal, cause)
    }

    /// As [`fatal`](Self::fatal), for a message that cannot be understood.
    pub fn undecodable(cause: impl Into<BoxError>) -> Self {
        Self::new(Disposition::Undecodable, cause)
    }

    /// Put the message back in its queue at once. Only a quorum queue's delivery limit bounds how often.
    pub fn requeue() -> Self {
        Self::new(Disposition::Requeue, "the handler asked for a requeue")
    }

    /// Drop the message for good.
    pub fn discard() -> Self {
        Self::new(Disposition::Discard, "the handler discarded the message")
    }

    /// Send `error` to the caller as JSON, where [`RemoteError::detail`](amqp_template::RemoteError::detail) reads it. For a
    /// message with no `reply_to` it is [`fatal`](Self::fatal).
    pub fn reply(error: impl Serialize + fmt::Display) -> Self {
        let reply = Converters::default().encode(&error).unwrap_or_else(|_| Message::text(error.to_string()));
        Self { reply: Some(Box::new(reply)), ..Self::fatal(error.to_string()) }
    }

    /// What it asks for.
    pub fn disposition(&self) -> Disposition {
        self.disposition
    }

    /// The underlying error, which can be downcast.
    pub fn cause(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }

    pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Self::retry(format!("panicked: {}", text.unwrap_or("no message")))
    }

    /// The error and its causes, one on each line, if it has any.
    pub(crate) fn chain(&self) -> Option<String> {
        const MAX_CAUSES: usize = 16;
        let causes = std::iter::successors(Some(self.cause.source()?), |cause| (*cause).source()).take(MAX_CAUSES);
        Some(causes.fold(self.to_string(), |chain, cause| format!("{chain}\nCaused by: {cause}")))
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(cause: E) -> Self {
        Self::retry(cause)
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HandlerError").field(&self.disposition).field(&self.cause).finish()
    }
}
