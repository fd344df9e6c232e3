//! Delayed messages: by the plugin, which only the bundled broker is sure to have, and by the ladder.

use std::time::Instant;

use amqp_rabbit::{
    prelude::*,
    test::{Broker, Permissions, Profile, Rabbit, RabbitTest},
};
use anyhow::Result;
use serde_json::json;

use crate::{
    peer::{with_spring, with_spring_on},
    support::*,
};

const DELAY: Duration = Duration::from_millis(400);

fn delayed_route(queue: &str) -> Topology {
    let queue = QueueBuilder::durable(queue).build();
    let binding = BindingBuilder::bind(&queue).to("later").with(&queue.name);
    Topology::new().with(ExchangeBuilder::direct("later").delayed().build()).with(queue).with(binding)
}

#[test]
fn both_sides_share_an_exchange_of_the_plugin() {
    for spring_is_first in [true, false] {
        with_spring_on(RabbitTest::new().broker(Broker::builder()), async |rabbit, spring| {
            let exchange = json!({"name": "later", "type": "direct", "delayed": true});
            if spring_is_first {
                spring.ask("exchange", exchange.clone()).await?;
            }
            rabbit.admin().declare(delayed_route(RUST).with(delayed_route(JAVA))).await?;
            spring.ask("exchange", exchange).await?;

            let sent = Instant::now();
            let properties = json!({"delay": DELAY.as_millis()});
            let send = json!({"exchange": "later", "key": RUST, "body": java_text("tea"), "properties": properties});
            spring.ask("send", send).await?;
            let delayed = rabbit.expect_message(RUST).await;
            assert!(sent.elapsed() >= DELAY);

            let sent = Instant::now();
            rabbit.template().send("later", JAVA, delayed).delay(DELAY).await?;
            let seen = spring.receive(JAVA).await?;
            assert!(sent.elapsed() >= DELAY);
            assert_eq!(seen["body"], java_text("tea"));
            assert_eq!(seen["delay"].as_i64().map(i64::abs), Some(DELAY.as_millis().try_into()?));
            Ok(())
        });
    }
}

#[test]
fn spring_shares_the_plain_exchange_that_stands_in_for_the_plugin() {
    let stock = Broker::builder().profile(Profile::WithoutDelayPlugin);
    with_spring_on(RabbitTest::new().broker(stock), async |rabbit, spring| {
        rabbit.admin().declare(delayed_route(JAVA)).await?;
        spring.ask("exchange", json!({"name": "later", "type": "direct"})).await?;
        let refused = spring.ask("exchange", json!({"name": "later", "type": "direct", "delayed": true})).await;
        assert!(refused.unwrap_err().to_string().contains("x-delayed-message"));
        Ok(())
    });
}

#[test]
fn a_message_from_the_ladder_reaches_spring_as_it_was_sent() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(route("shop", "reminder", JAVA)).await?;
        spring.listen(JAVA, "order", json!({"format": jackson()})).await?;
        let template = rabbit.template();
        let send = || {
            let identify = |message: &mut Message| message.properties.message_id = Some("1".into());
            let send = template.convert_and_send("shop", "reminder", &order(1)).post_process(identify);
            send.header("tenant", 7).priority(5).expiration(Duration::from_secs(60))
        };
        send().await?;
        let prompt = spring.next(JAVA).await?;

        let sent = Instant::now();
        send().delay(DELAY).await?;
        let delayed = spring.next(JAVA).await?;
        assert!(sent.elapsed() >= DELAY);
        assert_eq!(delayed, prompt);
        assert_eq!(delayed["body"], java_order(1));
        assert_eq!(json!([delayed["exchange"], delayed["key"], delayed["retryCount"]]), json!(["shop", "reminder", 0]));
        Ok(())
    });
}

#[test]
fn spring_dead_letters_a_message_from_the_ladder_that_it_cannot_convert() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(JAVA).with_dead_letter_queue()).await?;
        spring.ask("listen", json!({"queue": JAVA, "handler": "order", "format": jackson()})).await?;
        rabbit.template().convert_and_send("", JAVA, &["delayed"]).delay(DELAY).await?;
        assert!(spring.next(JAVA).await.unwrap_err().to_string().contains("MessageConversionException"));
        assert_eq!(rabbit.expect_dead_letter(JAVA).await.message.body, r#"["delayed"]"#);
        Ok(())
    });
}

/// A template whose delayed messages the broker delivers by itself, as it does for a sender that has exited. Its user
/// has no exit, so the test need not race the delay to close it.
async fn sender_with_no_exit(rabbit: &Rabbit) -> Result<RabbitTemplate> {
    rabbit.template().delays().declare(DELAY, &["another"]).await?;
    let user = rabbit.user("batch", Permissions::none().write(".*").read(".*")).await;
    let mut config = user.config();
    config.topology_mode = amqp_rabbit::TopologyMode::Verify;
    Ok(RabbitTemplate::connect(config).await?)
}

#[test]
fn one_that_the_broker_delivers_by_itself_has_its_key_and_its_deaths() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(route("shop", "reminder", JAVA)).await?;
        spring.listen(JAVA, "order", json!({"format": jackson()})).await?;
        let sender = sender_with_no_exit(&rabbit).await?;
        let sent = Instant::now();
        sender.convert_and_send("shop", "reminder", &order(1)).delay(DELAY).await?;
        let seen = spring.next(JAVA).await?;
        assert!(sent.elapsed() >= DELAY);
        assert_eq!(seen["body"], java_order(1));
        assert_eq!(seen["key"], "reminder");
        // On this path, only our own listeners hide the ladder.
        assert_ne!(seen["exchange"], "shop");
        assert_eq!(seen["retryCount"], 1);
        Ok(())
    });
}

#[test]
fn spring_drops_one_that_the_broker_delivers_by_itself_if_it_cannot_convert_it() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(JAVA).with_dead_letter_queue()).await?;
        spring.ask("listen", json!({"queue": JAVA, "handler": "order", "format": jackson()})).await?;
        let sender = sender_with_no_exit(&rabbit).await?;
        sender.convert_and_send("", JAVA, &["delayed"]).delay(DELAY).await?;
        assert!(spring.next(JAVA).await.unwrap_err().to_string().contains("MessageConversionException"));
        sender.convert_and_send("", JAVA, &["prompt"]).await?;
        assert_eq!(rabbit.expect_dead_letter(JAVA).await.message.body, r#"["prompt"]"#);
        Ok(())
    });
}
