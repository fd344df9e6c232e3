//! Methods as listeners, and several handlers on one queue.

use amqp_rabbit::{AckError, ByType, prelude::*, test::*};

use crate::listening::support::*;

struct Shop {
    name: &'static str,
    log: Tell<String>,
}

#[rabbit_listener]
impl Shop {
    #[rabbit_listener(queues = WORK)]
    async fn on_order(&self, Payload(id): Payload<u32>) {
        self.log.tell(format!("{} takes order {id}", self.name));
    }

    #[rabbit_listener(bind(queue = format!("{}.refunds", self.name)))]
    async fn on_refund(&self, Payload(id): Payload<u32>, ack: Acknowledgment) -> Result<(), AckError> {
        self.log.tell(format!("{} refunds {id}", self.name));
        ack.ack().await
    }
}

#[rabbit_test]
async fn each_method_of_an_impl_block_is_a_listener(rabbit: Rabbit) -> anyhow::Result<()> {
    let (log, mut seen) = probe();
    let app = app(&rabbit).listeners(Shop { name: "kiosk", log }.listeners()).start().await?;

    send(&rabbit, [1]).await;
    assert_eq!(seen.next().await, "kiosk takes order 1");
    send_to(&rabbit, "kiosk.refunds", [2]).await;
    assert_eq!(seen.next().await, "kiosk refunds 2");
    assert!(app.listener("on_order").is_some() && app.listener("on_refund").is_some());
    finish(&rabbit, app).await
}

struct OrderEvents(Tell<String>);

#[rabbit_listener(queues = WORK)]
impl OrderEvents {
    #[rabbit_handler(type_id = "com.shop.Placed")]
    async fn placed(&self, Payload(id): Payload<u32>) {
        self.0.tell(format!("placed {id}"));
    }

    #[rabbit_handler(type_id = ["com.shop.Paid", "paid"])]
    async fn paid(&self, Payload(id): Payload<u32>, ack: Acknowledgment) -> Result<(), AckError> {
        self.0.tell(format!("paid {id}"));
        ack.ack().await
    }

    #[rabbit_handler(default)]
    fn other(&self, text: String) {
        self.0.tell(format!("other {text}"));
    }
}

#[rabbit_test]
async fn the_type_header_then_the_type_property_then_the_default_picks_the_method(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    let (log, mut seen) = probe();
    let app = app(&rabbit).listener(OrderEvents(log).listener()).start().await?;
    let typed = |id: Value| json(1).with_header("__TypeId__", id);

    for (message, handled) in [
        (typed("com.shop.Placed".into()), "placed 1"),
        (typed(Value::Bytes(b"com.shop.Paid".to_vec())), "paid 1"),
        (json(1).with_kind("paid"), "paid 1"),
        (typed("com.shop.Placed".into()).with_kind("paid"), "placed 1"),
        (typed("com.shop.Lost".into()).with_kind("paid"), "paid 1"),
        (typed(7.into()), "other 1"),
        (json(1), "other 1"),
    ] {
        rabbit.template().send("", WORK, message).await?;
        assert_eq!(seen.next().await, handled);
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_no_default_an_unknown_type_is_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let app = app(&rabbit).listener(Listener::new(ByType::new().on("paid", async || {})).queues(WORK)).start().await?;
    rabbit.template().convert_and_send("", WORK, &1).type_id("lost").await?;
    send(&rabbit, [2]).await;

    assert_holds(reason(&take(&rabbit, PARKED).await), "no handler takes the type 'lost'");
    assert_holds(reason(&take(&rabbit, PARKED).await), "has no __TypeId__ or type");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_blocking_handler_does_not_lift_the_time_out_of_the_others(rabbit: Rabbit) -> anyhow::Result<()> {
    let handlers = ByType::new()
        .on("hangs", std::future::pending::<()>)
        .on("blocks", amqp_rabbit::blocking(|| std::thread::sleep(50 * MS)));
    let app =
        app(&rabbit).listener(Listener::new(handlers).queues(WORK).timeout(10 * MS).retry(quick(1))).start().await?;
    for type_id in ["blocks", "hangs"] {
        rabbit.template().convert_and_send("", WORK, type_id).type_id(type_id).await?;
    }
    assert_eq!(take(&rabbit, PARKED).await.body, "hangs");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn two_listeners_of_one_function_get_ids_of_their_own(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn twin() {}

    let app = app(&rabbit).listeners([twin::listener(), twin::listener()]).start().await?;
    assert_eq!(Vec::from_iter(app.health().listeners.into_iter().map(|listener| listener.id)), ["twin", "twin-2"]);
    Ok(())
}
