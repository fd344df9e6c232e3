//! [`RabbitTemplate`]: confirmed sends, delays, polling, request/reply, transactions and dead-letter replay.
//!
//! Most programs depend on `amqp-rabbit`, which re-exports this crate.

mod callbacks;
mod delay;
mod draft;
mod error;
mod failed;
mod message_id;
mod options;
mod pending;
mod publisher;
mod receive;
mod report;
mod rpc;
mod send;
mod template;
mod trace;
mod transaction;

pub use callbacks::Confirm;
pub use delay::MAX_DELAY;
pub use error::{ReceiveError, RequestError, SendError};
pub use failed::{DeadLetter, DeadLetters, FailedMessage, Replayed};
pub use pending::PendingSend;
pub use receive::ReceiveBuilder;
pub use rpc::{RemoteError, Reply};
pub use send::SendBuilder;
pub use template::RabbitTemplate;
pub use transaction::Transaction;

/// What the listener crate builds on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        failed::{ANONYMOUS_PARKING, parking_queue, restore},
        trace::continue_trace,
    };
}
