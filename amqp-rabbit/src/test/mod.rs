//! The test kit: a broker of its own for each test, a deadline, and a report of what happened when one fails.

mod apps;
mod broker;
mod calls;
mod fixture;
mod rabbit;
mod report;
mod runner;
mod venue;

pub use amqp_broker::{self, BrokerBuilder, BrokerHandle, ConfirmMode, Keep, Profile, Stage, Step};
pub use amqp_macros::rabbit_test;
pub use apps::TestApp;
pub use broker::Broker;
pub use fixture::{Fixture, TestFn, TestResult};
pub use rabbit::Rabbit;
pub use runner::RabbitTest;
