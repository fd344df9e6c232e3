//! What a handler may return.

use std::any::TypeId;

use amqp_core::{Converters, Message};
use serde::Serialize;

use crate::{HandlerError, HandlerResult, Payload};

/// A handler call that did not fail as a whole.
#[derive(Debug, Default)]
pub struct Outcome(pub(crate) Kind);

#[derive(Debug, Default)]
pub(crate) enum Kind {
    #[default]
    Done,
    Reply(Box<Message>),
    /// One result for each message of a batch.
    Each(Vec<Result<(), HandlerError>>),
}

impl Outcome {
    /// The message is done with.
    pub fn done() -> Self {
        Self(Kind::Done)
    }

    /// The message is done with once this reply is confirmed.
    pub fn reply(reply: Message) -> Self {
        Self(Kind::Reply(Box::new(reply)))
    }

    /// The reply, if there is one.
    pub fn reply_mut(&mut self) -> Option<&mut Message> {
        match &mut self.0 {
            Kind::Reply(reply) => Some(reply),
            _ => None,
        }
    }

    /// The result of each message, if a batch handler gave them.
    pub fn each(&self) -> Option<&[Result<(), HandlerError>]> {
        match &self.0 {
            Kind::Each(results) => Some(results),
            _ => None,
        }
    }
}

/// A type that a handler can return.
///
/// | Return type | Effect |
/// |---|---|
/// | `()`, `Result<(), E>` | Ack on success |
/// | `Result<T, E>` with `T: Serialize` | Reply with the value, unless it is `None` |
/// | `String`, `Vec<u8>`, [`Payload<T>`], [`Message`], `Option<Message>`, or a `Result` of one | Reply with it |
/// | `Vec<Result<(), E>>` | One result for each message of a [`Batch`](crate::Batch) |
///
/// `E` is any error, or a [`HandlerError`]. `M` only tells the implementations apart.
#[diagnostic::on_unimplemented(
    message = "a listener cannot return `{Self}`",
    label = "not an outcome",
    note = "return `()` or `Result<T, E>`, where `E` is a `Send + Sync` error (`BoxError`, not `Box<dyn Error>`) and `T` is `()` or a reply that implements `Serialize`",
    note = "to reply without a `Result`, return `Payload<T>`"
)]
pub trait IntoOutcome<M> {
    /// Makes the outcome. A reply is encoded with `converters`.
    fn into_outcome(self, converters: &Converters) -> HandlerResult;

    /// Whether this type can be a reply, which a batch handler may not give.
    fn replies() -> bool {
        true
    }
}

/// Marks the outcomes that are listed one by one.
pub enum Plain {}
/// Marks a `Result` of anything that can be serialised.
pub enum Serialized {}

/// The handler has done its work, so a reply that does not convert must not run it again.
fn reply_with(value: &(impl Serialize + ?Sized), converters: &Converters) -> HandlerResult {
    let failed = |error| HandlerError::fatal(format!("the handler succeeded, but its reply does not convert: {error}"));
    converters.encode(value).map(Outcome::reply).map_err(failed)
}

fn is_none(value: &impl Serialize) -> bool {
    // Anything longer overflows the buffer at its first bytes.
    let mut json = [0; 4];
    serde_json::to_writer(&mut json[..], value).is_ok() && json == *b"null"
}

#[diagnostic::do_not_recommend]
impl IntoOutcome<Plain> for () {
    fn into_outcome(self, _: &Converters) -> HandlerResult {
        Ok(Outcome::done())
    }

    fn replies() -> bool {
        false
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static, E: Into<HandlerError>> IntoOutcome<Serialized> for Result<T, E> {
    fn into_outcome(self, converters: &Converters) -> HandlerResult {
        let value = self.map_err(Into::into)?;
        if !Self::replies() || is_none(&value) { Ok(Outcome::done()) } else { reply_with(&value, converters) }
    }

    fn replies() -> bool {
        TypeId::of::<T>() != TypeId::of::<()>()
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<HandlerError>> IntoOutcome<Plain> for Vec<Result<(), E>> {
    fn into_outcome(self, _: &Converters) -> HandlerResult {
        Ok(Outcome(Kind::Each(self.into_iter().map(|result| result.map_err(Into::into)).collect())))
    }

    fn replies() -> bool {
        false
    }
}

macro_rules! replies {
    ($([$($generics:tt)*] $reply:ty: |$value:ident, $converters:tt| $outcome:expr;)+) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> IntoOutcome<Plain> for $reply {
            fn into_outcome(self, $converters: &Converters) -> HandlerResult {
                let $value = self;
                $outcome
            }
        }
    )+};
}

replies! {
    [] String: |text, converters| reply_with(&text, converters);
    [] &'static str: |text, converters| reply_with(text, converters);
    [] Vec<u8>: |bytes, converters| reply_with(&bytes, converters);
    [T: Serialize] Payload<T>: |payload, converters| reply_with(&payload.0, converters);
    [] Message: |message, _| Ok(Outcome::reply(message));
    [] Option<Message>: |message, _| Ok(message.map(Outcome::reply).unwrap_or_default());
    [T: Serialize, E: Into<HandlerError>] Result<Payload<T>, E>: |it, converters| it.map_err(Into::into)?.into_outcome(converters);
    [E: Into<HandlerError>] Result<Message, E>: |it, converters| it.map_err(Into::into)?.into_outcome(converters);
    [E: Into<HandlerError>] Result<Option<Message>, E>: |it, converters| it.map_err(Into::into)?.into_outcome(converters);
}
