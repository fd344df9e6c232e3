//! What the transport promises of a connection and its channels.

mod dropping;
mod slowness;
mod stalls;
