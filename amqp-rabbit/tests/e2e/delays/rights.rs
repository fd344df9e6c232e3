//! Delays for restricted users.

use amqp_rabbit::{Table, TopologyMode, prelude::*, test::*};
use anyhow::Result;

use super::{PARKING, SHORT};
use crate::rig::*;

const LADDER: &str = r"^amqp-rabbit\.delay\.";

fn or_due(pattern: &str) -> String {
    format!("{pattern}|^due$")
}

#[rabbit_test]
async fn a_retry_comes_back_for_a_user_who_may_not_use_the_default_exchange(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(fanout("due")).await?;
    let rights = Permissions::none().configure(LADDER).write(or_due(LADDER)).read(or_due(LADDER));
    let (tell, mut seen) = probe();
    let fail_once = move |message: Message, info: DeliveryInfo| {
        let outcome = if info.attempt == 1 { Err(HandlerError::retry_after(SHORT, "not yet")) } else { Ok(()) };
        tell.tell((message, info));
        std::future::ready(outcome)
    };
    let user = rabbit.user("shop", rights).await;
    user.start(user.app().listener(Listener::new(fail_once).queues(["due"]))).await?;

    rabbit.template().convert_and_send("due", "key", &1).await?;
    let (message, info) = seen.take(2).await.remove(1);
    assert_eq!((&*info.exchange, &*info.routing_key, info.attempt), ("due", "key", 2));
    assert!(!message.properties.headers.keys().any(|name| name.starts_with("amqp-rabbit") || name == "x-death"));
    Ok(())
}

#[rabbit_test]
async fn a_service_with_a_ladder_of_its_own_needs_no_right_on_another(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(fanout("due")).await?;
    let own = r"^shop\.delay\.";
    let user = rabbit.user("shop", Permissions::none().configure(own).write(or_due(own)).read(own)).await;
    let shop = RabbitTemplate::connect(user.config().delay_ladder("shop.delay")).await?;
    for (exchange, key) in [("due", ""), ("", "due")] {
        shop.convert_and_send(exchange, key, &1).delay(SHORT).await?;
        assert_eq!(next(&rabbit.template(), "due").await?.properties.headers, Table::new());
    }
    assert_eq!(rabbit.admin().queue_info(PARKING).await?, None);
    Ok(())
}

#[rabbit_test]
async fn one_that_its_user_may_no_longer_send_is_parked(rabbit: Rabbit) -> Result<()> {
    let bound = BindingBuilder::bind("due").to("amq.topic").with("#");
    rabbit.admin().declare(Topology::from(QueueBuilder::durable("due")).with(bound)).await?;
    let user = rabbit.user("shop", Permissions::all()).await;
    user.set_topic_permissions(TopicPermissions::on("amq.topic").write("^allowed$")).await;
    let template = RabbitTemplate::connect(user.config()).await?;
    for key in ["forbidden", "allowed"] {
        template.convert_and_send("amq.topic", key, key).delay(SHORT).await?;
    }
    assert_eq!(next_value::<String>(&template, "due").await?, "allowed");
    let parked = next(&template, PARKING).await?;
    assert_mentions(parked.header::<String>("x-exception-message")?.unwrap_or_default(), &["403", "forbidden"]);
    Ok(())
}

#[rabbit_test]
async fn a_ladder_that_an_operator_has_declared_serves_users_who_may_not_configure(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(fanout("due")).await?;
    let rights = Permissions::none().write(or_due(LADDER)).read(LADDER);
    let (named, other) = (rabbit.user("named", rights.clone()).await, rabbit.user("other", rights).await);
    rabbit.template().delays().declare(SHORT, &[named.name()]).await?;

    // The other has no exit, so the broker delivers its message, and keeps a copy.
    for (user, copies) in [(named, 0), (other, 1)] {
        let mut config = user.config();
        config.topology_mode = TopologyMode::Verify;
        let template = RabbitTemplate::connect(config).await?;
        template.convert_and_send("due", "", &1).delay(SHORT).await?;
        assert_eq!(next_value::<u32>(&rabbit.template(), "due").await?, 1);
        until_depth(&template, super::COPIES, copies).await;
    }
    Ok(())
}
