//! Sends and their outcomes.

mod closing;
mod faults;
mod isolation;
mod links;
mod messages;
mod outcomes;
mod packing;
