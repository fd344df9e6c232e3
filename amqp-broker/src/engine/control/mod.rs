//! What a test, an operator or a definitions file does to the engine, as opposed to a client.

mod access;
#[cfg(feature = "console")]
mod delays;
mod faults;
mod inspect;
#[cfg(feature = "console")]
mod ladders;

#[cfg(feature = "console")]
pub(crate) use self::{delays::Delay, ladders::Ladders};
