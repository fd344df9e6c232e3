//! Sends and their outcomes.

mod faults;
mod isolation;
mod messages;
mod outcomes;
mod packing;
