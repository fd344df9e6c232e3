//! The test kit: a broker of its own for each test, a deadline, and a report of what happened when one fails.
//!
//! ```test_harness
//! use amqp_rabbit::{prelude::*, test::*};
//!
//! #[rabbit_listener(queues = "numbers", send_to = "/doubled")]
//! async fn double(Payload(number): Payload<u32>) -> Payload<u32> {
//!     Payload(number * 2)
//! }
//!
//! #[rabbit_test]
//! async fn numbers_are_doubled(rabbit: Rabbit) -> Result<(), BoxError> {
//!     let queues = Topology::new().with(QueueBuilder::durable("numbers")).with(QueueBuilder::durable("doubled"));
//!     rabbit.start(rabbit.app().topology(queues).listener(double::listener())).await?;
//!
//!     rabbit.template().convert_and_send("", "numbers", &21).await?;
//!     assert_eq!(rabbit.expect::<u32>("doubled").await, 42);
//!     Ok(())
//! }
//! ```

mod accounts;
mod apps;
mod broker;
mod calls;
mod dead_letter;
mod definitions;
mod environment;
mod expect;
mod fixture;
mod idle;
mod operator;
mod policies;
mod rabbit;
mod refusals;
mod report;
mod runner;
mod tap;
mod user;
mod waiting;

pub use amqp_broker::{
    self, ApplyTo, BrokerBuilder, BrokerHandle, ConfirmMode, Keep, Link, Permissions, Policy, Profile, QueueKind,
    Stage, Step, TopicPermissions, UserLimit, VhostLimit,
};
pub use amqp_macros::rabbit_test;
pub use apps::TestApp;
pub use broker::Broker;
pub use definitions::Imported;
pub use fixture::{Fixture, TestFn, TestResult};
pub use rabbit::Rabbit;
pub use runner::RabbitTest;
pub use tap::Tap;
pub use user::TestUser;
