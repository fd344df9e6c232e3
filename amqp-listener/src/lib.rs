//! Listeners, their retry and parking, and the [`RabbitApp`] that runs them.
//!
//! Most programs depend on `amqp-rabbit`, which re-exports this crate.

mod app;
mod container;
mod delivery;
mod extract;
mod handler;
mod listener;
mod recoverer;

pub use amqp_core::*;
pub use amqp_template::*;
pub use app::{AppHandle, ListenerHandle, RabbitApp, RunningApp, ShutdownError, StartError};
pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use delivery::Delivery;
pub use extract::{AckError, Acknowledgment, Batch, FromDelivery, Header, NamedHeader, Needs, Payload, Settled, State};
pub use handler::{
    Blocking, ByType, Disposition, Handler, HandlerError, HandlerResult, IntoOutcome, Middleware, Next, Outcome,
    blocking,
};
pub use listener::{Listener, Names, Setting, StreamOffset};
pub use recoverer::{Park, Recovered, Recoverer, Reject, Republish};

// Both crates above have one of this name, and neither is for users.
#[allow(hidden_glob_reexports)]
mod internal {}
