//! The running broker, as a test or an operator uses it: controls, robustness and the command.

mod access;
mod client;
#[cfg(all(unix, feature = "cli"))]
mod command;
mod faults;
mod inspection;
mod lifecycle;
mod link;
mod policies;
mod robustness;

use std::time::Duration;

use amqp_broker::{Broker, Message, QueueSpec};

/// Fails a test that would otherwise hang.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("timed out")
}

/// A broker with the durable queue `work`, which holds these bodies.
async fn broker_with(bodies: &[&'static str]) -> Broker {
    let broker = Broker::start().await.unwrap();
    broker.declare_queue(QueueSpec::new("work")).await.unwrap();
    for body in bodies {
        assert!(broker.publish(Message::new("", "work", *body)).await.unwrap());
    }
    broker
}
