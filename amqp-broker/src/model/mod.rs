//! The plain data that goes in and out of a broker's controls.

mod access;
mod clients;
mod error;
mod faults;
mod journey;
mod message;
mod policy;
mod table;
mod topology;
mod vhost;

pub use access::{Permissions, TopicPermissions, UserInfo, UserLimit};
pub use clients::{ChannelInfo, ConnectionInfo, ConsumerInfo};
pub use error::ControlError;
pub use faults::{ConfirmMode, Keep, Link, Stage};
pub use journey::{DeathReason, Event, Step};
pub use message::{Message, Properties, QueuedMessage};
pub use policy::{ApplyTo, Policy, Setting, Source};
pub use table::{Table, Value};
pub use topology::{
    Binding, Counters, Destination, ExchangeInfo, ExchangeSpec, Overview, QueueInfo, QueueKind, QueueSpec,
};
pub use vhost::{VhostInfo, VhostLimit};
