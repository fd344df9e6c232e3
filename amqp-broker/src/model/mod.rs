//! The plain data that goes in and out of a broker's controls.

mod clients;
mod error;
mod faults;
mod journey;
mod message;
mod table;
mod topology;

pub use clients::{ChannelInfo, ConnectionInfo, ConsumerInfo};
pub use error::ControlError;
pub use faults::{ConfirmMode, Keep, Stage};
pub use journey::{DeathReason, Event, Step};
pub use message::{Message, Properties, QueuedMessage};
pub use table::{Table, Value};
pub use topology::{
    Binding, Counters, Destination, ExchangeInfo, ExchangeSpec, Overview, QueueInfo, QueueKind, QueueSpec,
};
