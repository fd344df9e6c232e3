//! Sends and their outcomes.

mod closing;
mod faults;
mod isolation;
pub(crate) mod links;
mod messages;
mod outcomes;
mod packing;
