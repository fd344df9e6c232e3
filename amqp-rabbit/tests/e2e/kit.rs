//! The test kit itself.

mod clock;
mod definitions;
mod expectations;
mod idle;
mod isolation;
pub(crate) mod policies;
mod reports;
mod speed;
mod users;

use std::panic::{AssertUnwindSafe, catch_unwind};

use amqp_rabbit::{prelude::*, test::*};
use tokio::runtime::{Handle, RuntimeFlavor};

/// What a test that must fail panicked with.
fn failure_of<T>(test: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(test)).err().expect("the test passed");
    *panic.downcast().expect("a message")
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

fn queues<const N: usize>(names: [&str; N]) -> Topology {
    names.into_iter().fold(Topology::new(), |topology, name| topology.with(QueueBuilder::durable(name)))
}

#[rabbit_test]
async fn the_url_and_the_config_lead_to_one_broker(rabbit: Rabbit) -> anyhow::Result<()> {
    RabbitAdmin::connect(RabbitConfig::from_url(rabbit.url())?).await?.declare(queues(["orders"])).await?;
    RabbitTemplate::connect(rabbit.config()).await?.convert_and_send("", "orders", "one").await?;
    assert_eq!(rabbit.expect::<String>("orders").await, "one");
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
    assert!(!format!("{rabbit:?}").contains(&rabbit.config().connection.credentials.password));
    Ok(())
}

#[rabbit_test(multi_thread, timeout = Duration::from_secs(90), broker = Broker::builder().vhost("other"))]
async fn options_and_fixtures_apply_in_any_order(broker: Broker, rabbit: Rabbit, handle: BrokerHandle) {
    assert_eq!([broker.url(), handle.url()], [rabbit.url(), rabbit.url()]);
    assert_eq!(broker.vhosts().await, ["/", "other"]);
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::MultiThread);
}

#[rabbit_test]
#[should_panic(expected = "as planned")]
async fn other_attributes_stay_on_the_test() {
    panic!("as planned");
}

#[rabbit_test]
async fn an_app_is_started_here_whatever_its_address(rabbit: Rabbit) -> anyhow::Result<()> {
    let elsewhere = Broker::start().await?;
    let config = RabbitConfig::from_url(elsewhere.url())?.vhost("shop");
    rabbit.start(RabbitApp::new(config).topology(queues(["orders"]))).await?;
    assert!(rabbit.admin().queue_info("orders").await?.is_some());
    Ok(())
}

#[test]
fn apps_are_shut_down_and_the_broker_stops_at_the_end() {
    let (app, broker) = RabbitTest::new()
        .run(async |rabbit: Rabbit, broker: BrokerHandle| rabbit.start(rabbit.app()).await.map(|app| (app, broker)))
        .unwrap();
    assert_eq!(app.health().reason.as_deref(), Some("the app is shut down"));
    assert!(futures::executor::block_on(broker.vhosts()).is_empty());
}
