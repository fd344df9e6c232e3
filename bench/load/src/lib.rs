//! A load generator that speaks just enough AMQP 0-9-1, over blocking loopback sockets, to cost far less than any
//! broker: publishes are stamped out of one encoded template, and deliveries are read in place.

mod body;
mod connection;
mod consumer;
mod publish_to_ack;
mod publisher;
mod wire;

pub use body::{FIRST_ID, ORDER_SIZE, Tally, order_json};
pub use connection::Connection;
pub use consumer::drain;
pub use publish_to_ack::{Load, Throughput};
pub use publisher::fill;

use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

/// The user and system time that all threads of this process have used.
pub fn process_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}
