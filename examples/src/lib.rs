//! The order service, and the little that all the examples share.

mod browser;
mod journal;
#[cfg(doctest)]
mod manual;
pub mod orders;

use amqp_broker::Broker;
use amqp_rabbit::prelude::*;
use anyhow::Result;
pub use browser::Browser;
pub use journal::Journal;

/// How long an example waits for something that should take milliseconds.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Runs an example on the broker at `AMQP_URL`, or else on a bundled broker of its own.
///
/// The example's `queues` are deleted before it and after it, so an interrupted run does not spoil the next.
#[tokio::main]
pub async fn launch(example: impl AsyncFnOnce(RabbitConfig) -> Result<()>, queues: &[&str]) -> Result<()> {
    let Ok(url) = std::env::var("AMQP_URL") else {
        let broker = Broker::start().await?;
        return example(RabbitConfig::from_url(broker.url())?).await;
    };
    let config = RabbitConfig::from_url(url)?;
    let admin = RabbitAdmin::connect(config.clone()).await?;
    delete(&admin, queues).await?;
    let result = example(config).await;
    result.and(delete(&admin, queues).await)
}

async fn delete(admin: &RabbitAdmin, queues: &[&str]) -> Result<()> {
    for queue in queues {
        admin.delete_queue(queue).await?;
    }
    Ok(())
}
