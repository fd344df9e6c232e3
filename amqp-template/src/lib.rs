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
mod returned;
mod rpc;
mod send;
mod status;
mod template;
mod trace;
mod transaction;

pub use callbacks::Confirm;
pub use delay::{DelayLevel, Delays, MAX_DELAY, WaitingDelays};
pub use error::{ReceiveError, RequestError, SendError};
pub use failed::{
    ANONYMOUS_PARKING, DeadLetter, DeadLetters, DryRun, FailedMessage, History, LOWEST_LIMIT, Replayed,
    is_renewal_refused, parking_queue, prepare_parking, renew,
};
pub use pending::PendingSend;
pub use receive::{ReceiveBuilder, read_delivery};
pub use returned::Returned;
pub use rpc::{RemoteError, Reply};
pub use send::SendBuilder;
pub use status::{Event, Events, Health, ListenerHealth, ListenerState};
pub use template::{RabbitTemplate, SharedParts};
pub use trace::continue_trace;
pub use transaction::Transaction;
