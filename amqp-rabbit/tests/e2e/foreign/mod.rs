//! Messages that other clients may send, and that lapin alone would choke on.

mod client;
mod messages;
