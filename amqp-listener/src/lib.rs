//! Listeners, their retry and parking, and the [`RabbitApp`] that runs them.
//!
//! Most programs depend on `amqp-rabbit`, which re-exports this crate.

// The attributes name this crate, also where they are used inside it.
#[cfg(test)]
extern crate self as amqp_listener;

mod app;
mod container;
mod delivery;
mod extract;
mod handler;
mod listener;
pub mod macro_support;
mod recoverer;

pub use amqp_macros::{rabbit_handler, rabbit_listener};
pub use app::{AppHandle, ListenerHandle, RabbitApp, RunningApp, ShutdownError, StartError, stop_signal};
pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use container::Probe;
pub use delivery::Delivery;
pub use extract::{AckError, Acknowledgment, Batch, FromDelivery, Header, NamedHeader, Needs, Payload, Settled, State};
pub use handler::{
    Blocking, ByType, Disposition, Handler, HandlerError, HandlerResult, IntoOutcome, Middleware, Next, Outcome,
    blocking,
};
pub use listener::{Given, Listener, Names, Setting, StreamOffset};
pub use macro_support::{SharedListener, SharedListeners};
pub use recoverer::{Park, ParkAndReject, Recovered, Recoverer, Reject, Republish};
