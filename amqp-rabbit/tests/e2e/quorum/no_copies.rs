//! While the broker takes no copy, nothing can make up for a return.

use std::collections::BTreeSet;

use amqp_rabbit::{FailedMessage, ListenerState, Overflow};

use super::*;

const COUNT: u32 = 40;

/// All messages have one key, so each life takes several and gets to one. Every other life ends as soon as it has begun.
async fn handle_all_across_restarts(config: RabbitConfig) -> anyhow::Result<()> {
    let mut handled = BTreeSet::new();
    for restart in 0..=10 {
        let (listener, mut puppet) = loose_puppet();
        let listener = listener.queues(WORK).concurrency(8).ordered_by(|_: Message| 0);
        let app = RabbitApp::new(config.clone()).listener(listener).start().await?;
        if restart == 10 {
            while handled.len() < COUNT as usize {
                handled.insert(puppet.next().await.number);
            }
        }
        let running = if restart % 2 == 0 && restart < 10 { Some(puppet.next().await) } else { None };
        let passing = async {
            handled.extend(running.map(|call| call.number));
            while let Some(call) = puppet.0.recv().await {
                handled.insert(call.number);
            }
        };
        let (stopped, ()) = tokio::join!(biased; app.shutdown(), soon(passing));
        stopped?;
    }
    Ok(())
}

#[rabbit_test]
async fn restarts_during_an_alarm_lose_nothing(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..COUNT).await;
    broker.set_alarm(true).await;
    handle_all_across_restarts(rabbit.config()).await
}

#[rabbit_test]
async fn nor_do_restarts_of_a_user_who_may_only_read(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..COUNT).await;
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    handle_all_across_restarts(reader.config()).await
}

/// Has the first message returned so many times. The user may not renew it.
pub(crate) async fn interrupt(reader: &TestUser, times: usize) -> anyhow::Result<()> {
    let mut config = reader.config();
    config.listener.shutdown_timeout = Some(MS);
    for _ in 0..times {
        let (listener, mut puppet) = loose_puppet();
        let app = RabbitApp::new(config.clone()).listener(listener.queues(WORK)).start().await?;
        let _interrupted = puppet.next().await;
        app.shutdown().await.expect_err("the handler is still running");
    }
    Ok(())
}

#[rabbit_test]
async fn a_shutdown_does_not_wait_for_a_renewal_that_was_given_up(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, [0]).await;
    interrupt(&rabbit.user("reader", Permissions::none().read("^work$")).await, 2).await?;
    broker.set_alarm(true).await;

    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    assert_eq!(puppet.pass(1).await, [0]);
    Ok(soon(app.shutdown()).await?)
}

#[rabbit_test]
async fn a_stop_runs_a_waiting_message_that_has_no_return_to_spare(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    rabbit.admin().declare(QueueBuilder::durable("other")).await?;
    send(&rabbit, [0]).await;
    let reader = rabbit.user("reader", Permissions::none().read("^(work|other)$")).await;
    interrupt(&reader, 2).await?;

    // The message stays with one app until the other's only handler is busy.
    let ((holder, mut holding), (listener, mut puppet)) = (loose_puppet(), loose_puppet());
    let mut config = reader.config();
    config.listener.shutdown_timeout = Some(MS);
    let holder = RabbitApp::new(config).listener(holder.queues(WORK)).start().await?;
    let _interrupted = holding.next().await;
    let app = reader.app().listener(listener.queues([WORK, "other"])).start().await?;
    send_to(&rabbit, "other", [1]).await;
    let busy = puppet.next().await;
    holder.shutdown().await.expect_err("the handler is still running");
    until_state(&app, ListenerState::Throttled).await;

    let passing = async {
        until_state(&app, ListenerState::Stopped).await;
        drop(busy);
        puppet.pass(1).await
    };
    let listener = handle(&app);
    let (stopped, passed) = tokio::join!(listener.stop(), passing);
    assert_eq!(passed, [0]);
    Ok(stopped?)
}

#[rabbit_test]
async fn a_message_that_a_full_queue_would_drop_is_parked_with_that_reason(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(strict_queue().max_length(1).overflow(Overflow::RejectPublish)).await?;
    send(&rabbit, [0]).await;
    interrupt(&rabbit.user("reader", Permissions::none().read("^work$")).await, 3).await?;

    // A quorum queue lets the first send of each channel through, so the app's own copies have to fill it.
    let (listener, _puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK).auto_startup(false)).await?;
    let filler = FailedMessage::new(json(1), DeliveryInfo::new(WORK, "", WORK), "it fills the queue");
    until(async || filler.republish(&app.template(), "", WORK).await.is_err()).await;
    handle(&app).start().await?;

    let parked = take(&rabbit, PARKED).await;
    assert_eq!(parked.body, "0");
    assert_holds(reason(&parked), "is full");
    Ok(())
}
