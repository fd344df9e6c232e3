//! Policies, limits and the default queue type.

use std::panic::AssertUnwindSafe;

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;
use futures::FutureExt;

use super::{assert_says, failure_of, queues};
use crate::rig::{drain, until};

/// What the queue `orders` keeps of four messages.
async fn kept(rabbit: &Rabbit) -> Vec<u32> {
    for number in 0..4 {
        rabbit.template().convert_and_send("", "orders", &number).await.unwrap();
    }
    drain(&rabbit.template(), "orders").await.unwrap()
}

/// False on a RabbitMQ before 3.11, where the helper must say that it has no default queue type.
pub(crate) async fn has_default_queue_type(helper: impl Future) -> bool {
    let Err(panic) = AssertUnwindSafe(helper).catch_unwind().await else { return true };
    assert_says(panic.downcast_ref::<String>().unwrap(), &["needs 3.11"]);
    false
}

#[rabbit_test]
async fn policies_hold_until_they_are_cleared(rabbit: Rabbit) -> Result<()> {
    let bounded =
        |length: i32| Policy::new("at most/some", "^orders$").apply_to(ApplyTo::Queues).set("max-length", length);
    rabbit.set_policy(bounded(3)).await;
    rabbit.admin().declare(queues(["orders"])).await?;
    assert_eq!(kept(&rabbit).await, [1, 2, 3]);

    // RabbitMQ tells a queue of a change in the background.
    rabbit.set_operator_policy(bounded(1)).await;
    until(async || kept(&rabbit).await == [3]).await;
    rabbit.clear_operator_policy("at most/some").await;
    until(async || kept(&rabbit).await == [1, 2, 3]).await;
    rabbit.clear_policy("at most/some").await;
    until(async || kept(&rabbit).await == [0, 1, 2, 3]).await;
    Ok(())
}

#[test]
fn a_change_that_is_refused_fails_the_test_with_the_reason() {
    let misspelt = async |rabbit: Rabbit| rabbit.set_policy(Policy::new("p", "").set("max-lenght", 1)).await;
    assert_says(&failure_of(|| RabbitTest::new().run(misspelt)), &[file!(), "max-lenght"]);
    let absent = async |rabbit: Rabbit| rabbit.clear_policy("p").await;
    assert_says(&failure_of(|| RabbitTest::new().run(absent)), &["none of that name"]);
}

#[rabbit_test]
async fn a_queue_with_no_type_gets_the_default(rabbit: Rabbit) -> Result<()> {
    if has_default_queue_type(rabbit.set_default_queue_type(QueueKind::Quorum)).await {
        rabbit.admin().declare(queues(["orders"])).await?;
        assert_is_quorum(&rabbit, "orders").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn the_default_queue_type_of_a_file_holds(rabbit: Rabbit) -> Result<()> {
    let file = r#"{"vhosts": [{"name": "shop", "metadata": {"default_queue_type": "quorum"}}]}"#;
    if has_default_queue_type(rabbit.import_definitions(file)).await {
        rabbit.admin().declare(queues(["orders"])).await?;
        assert_is_quorum(&rabbit, "orders").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_default_queue_type_outside_metadata_is_ignored(rabbit: Rabbit) -> Result<()> {
    rabbit.import_definitions(r#"{"vhosts": [{"name": "shop", "default_queue_type": "quorum"}]}"#).await;
    rabbit.admin().declare(queues(["orders"])).await?;
    RabbitAdmin::connect(rabbit.config()).await?.declare(QueueBuilder::durable("orders").classic()).await?;
    Ok(())
}

#[rabbit_test(broker = amqp_broker::Broker::builder().profile(Profile::Production))]
async fn a_profile_s_default_queue_type_gives_way_to_the_test_but_not_to_an_export(rabbit: Rabbit) -> Result<()> {
    rabbit.import_definitions(r#"{"vhosts": [{"name": "shop", "metadata": {"default_queue_type": "classic"}}]}"#).await;
    rabbit.admin().declare(queues(["orders"])).await?;
    assert_is_quorum(&rabbit, "orders").await?;

    rabbit.set_default_queue_type(QueueKind::Classic).await;
    rabbit.admin().declare(queues(["logs"])).await?;
    RabbitAdmin::connect(rabbit.config()).await?.declare(QueueBuilder::durable("logs").classic()).await?;
    Ok(())
}

async fn assert_is_quorum(rabbit: &Rabbit, queue: &str) -> Result<()> {
    let admin = RabbitAdmin::connect(rabbit.config()).await?;
    let error = admin.declare(QueueBuilder::durable(queue).classic()).await.unwrap_err();
    assert_says(&error.to_string(), &["x-queue-type", "quorum"]);
    Ok(())
}

#[rabbit_test]
async fn a_limit_refuses_and_is_in_the_report(rabbit: Rabbit) -> Result<()> {
    rabbit.set_limit(VhostLimit::Queues, Some(1)).await;
    assert!(rabbit.admin().declare(queues(["first", "second"])).await.is_err());
    assert_says(&rabbit.report().await, &["Refused:\n", "queue limit"]);
    rabbit.set_limit(VhostLimit::Queues, None).await;
    Ok(rabbit.admin().declare(queues(["third"])).await?)
}
