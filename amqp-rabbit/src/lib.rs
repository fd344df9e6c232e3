//! Spring AMQP for async Rust: topology in code, a [`RabbitTemplate`], annotated listeners and a bundled test broker.

pub use amqp_listener::*;

pub mod prelude;
#[cfg(feature = "test")]
pub mod test;
