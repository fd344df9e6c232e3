//! Waiting until all messages are handled.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use amqp_rabbit::{prelude::*, test::*};

use super::{assert_says, failure_of, queues};

type Count = Arc<AtomicU32>;

async fn count(_: Message, State(count): State<Count>) {
    count.fetch_add(1, SeqCst);
}

fn counting(rabbit: &Rabbit, topology: Topology, listener: Listener) -> (RabbitApp, Count) {
    let count = Count::default();
    (rabbit.app().topology(topology).state(count.clone()).listener(listener), count)
}

#[rabbit_test]
async fn it_follows_messages_between_two_apps(rabbit: Rabbit) -> anyhow::Result<()> {
    let hops = Count::default();
    rabbit.admin().declare(queues(["ping"]).with(QueueBuilder::durable("pong").quorum())).await?;
    for (from, to) in [("ping", "pong"), ("pong", "ping")] {
        let pass_on = move |Payload(left): Payload<u32>, template: RabbitTemplate, State(hops): State<Count>| async move {
            hops.fetch_add(1, SeqCst);
            if left > 1 {
                // Nobody waits for this confirm before the ack.
                drop(template.convert_and_send("", to, &(left - 1)).enqueue().await);
            }
        };
        rabbit.start(rabbit.app().state(hops.clone()).listener(Listener::new(pass_on).queues(from))).await?;
    }
    for round in 1..=10 {
        rabbit.template().convert_and_send("", "ping", &round).await?;
        rabbit.idle().await;
        assert_eq!(hops.swap(0, SeqCst), round);
    }
    Ok(())
}

#[rabbit_test]
async fn it_waits_for_retries_and_parking(rabbit: Rabbit) -> anyhow::Result<()> {
    let fail = async |_: Message, State(count): State<Count>| Err::<(), _>(format!("{}", count.fetch_add(1, SeqCst)));
    let (app, attempts) = counting(&rabbit, queues(["orders"]), Listener::new(fail).queues("orders"));
    rabbit.start(app).await?;
    rabbit.template().convert_and_send("", "orders", "one").await?;
    rabbit.idle().await;
    assert_eq!(attempts.load(SeqCst), 3);
    assert_eq!(rabbit.admin().queue_info("orders.dlq").await?.map(|queue| queue.messages), Some(1));
    Ok(())
}

#[rabbit_test]
async fn it_follows_a_reject_through_the_dead_letter_exchange(rabbit: Rabbit) -> anyhow::Result<()> {
    let source = QueueBuilder::durable("orders").quorum().dead_letter_exchange("").dead_letter_routing_key("rejected");
    let (app, seen) = counting(&rabbit, queues(["rejected"]).with(source), Listener::new(count).queues("rejected"));
    let reject = async |ack: Acknowledgment| ack.reject().await;
    rabbit.start(app.listener(Listener::new(reject).queues("orders"))).await?;
    rabbit.template().convert_and_send("", "orders", "one").await?;
    rabbit.idle().await;
    assert_eq!(seen.load(SeqCst), 1);
    Ok(())
}

#[rabbit_test]
async fn it_waits_for_a_handler_that_works_on_after_its_ack(rabbit: Rabbit) -> anyhow::Result<()> {
    let slow = async |ack: Acknowledgment, State(count): State<Count>| {
        ack.ack().await.unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        count.fetch_add(1, SeqCst);
    };
    let (app, done) = counting(&rabbit, queues(["orders"]), Listener::new(slow).queues("orders"));
    rabbit.start(app).await?;
    rabbit.template().convert_and_send("", "orders", "one").await?;
    rabbit.idle().await;
    assert_eq!(done.load(SeqCst), 1);
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn it_waits_for_a_backlog_larger_than_the_prefetch(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(queues(["orders"])).await?;
    let template = rabbit.template();
    template.send_all((0..200).map(|number| template.convert_and_send("", "orders", &number))).await;
    let (app, seen) = counting(&rabbit, Topology::new(), Listener::new(count).queues("orders").prefetch(1));
    rabbit.adopt(app.start().await?);
    rabbit.idle().await;
    assert_eq!(seen.load(SeqCst), 200);
    Ok(())
}

#[rabbit_test]
async fn it_leaves_out_a_paused_listener(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, seen) = counting(&rabbit, queues(["orders"]), Listener::new(count).queues("orders"));
    let listener = rabbit.start(app).await?.listeners().remove(0);
    listener.pause().await;
    rabbit.template().convert_and_send("", "orders", "one").await?;
    rabbit.idle().await;
    assert_eq!(seen.load(SeqCst), 0);
    listener.resume().await?;
    rabbit.idle().await;
    assert_eq!(seen.load(SeqCst), 1);
    Ok(())
}

#[rabbit_test]
async fn it_waits_for_what_falls_due_in_an_advance(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (app, seen) = counting(&rabbit, queues(["orders"]), Listener::new(count).queues("orders"));
    rabbit.start(app).await?;
    rabbit.template().convert_and_send("", "orders", "one").delay(Duration::from_secs(3600)).await?;
    for expected in [0, 1] {
        broker.advance(Duration::from_secs(1801)).await;
        rabbit.idle().await;
        assert_eq!(seen.load(SeqCst), expected);
    }
    Ok(())
}

#[rabbit_test]
async fn it_waits_through_a_reconnect(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (app, seen) = counting(&rabbit, queues(["orders"]), Listener::new(count).queues("orders"));
    rabbit.start(app).await?;
    broker.drop_connections().await;
    broker.publish(amqp_broker::Message::new("", "orders", "one")).await?;
    rabbit.idle().await;
    assert_eq!(seen.load(SeqCst), 1);
    Ok(())
}

#[test]
fn it_refuses_to_pass_with_no_app() {
    let failure = failure_of(|| RabbitTest::new().run(async |rabbit: Rabbit| rabbit.idle().await));
    assert_says(&failure, &["no app was started"]);
}
