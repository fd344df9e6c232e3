//! The test kit itself.

use amqp_rabbit::{prelude::*, test::*};

#[rabbit_test]
async fn a_test_has_a_broker(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    rabbit.template().convert_and_send("", "orders", "one").await?;
    assert_eq!(rabbit.template().receive_and_convert::<String>("orders").await?.as_deref(), Some("one"));
    Ok(())
}

#[rabbit_test(multi_thread, timeout = Duration::from_secs(30), broker = Broker::builder().vhost("other"))]
async fn controls_are_those_of_the_same_broker(broker: Broker, rabbit: Rabbit, handle: BrokerHandle) {
    assert_eq!([broker.url(), handle.url()], [rabbit.url(), rabbit.url()]);
    assert_eq!(broker.vhosts().await, ["/", "other"]);
}
