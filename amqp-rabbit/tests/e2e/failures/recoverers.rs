//! Recoverers other than the default.

use amqp_rabbit::{FailedMessage, Recovered, Recoverer, Reject, Republish, prelude::*, test::*};
use tokio::sync::oneshot;

use crate::listening::support::*;

fn errors(key: &str) -> Topology {
    Topology::new().with(QueueBuilder::durable("errors")).with(BindingBuilder::bind("errors").to("amq.topic").with(key))
}

#[rabbit_test]
async fn republish_uses_springs_routing_key_or_the_one_given(rabbit: Rabbit) -> anyhow::Result<()> {
    let to_topic = Republish::to("amq.topic");
    for (recoverer, key) in [(to_topic.clone(), "error.work"), (to_topic.routing_key("failed"), "failed")] {
        let (listener, mut puppet) = puppet();
        let app = app(&rabbit).topology(errors(key)).recoverer(recoverer).listener(listener).start().await?;
        send(&rabbit, [1]).await;

        puppet.next().await.fail(HandlerError::fatal("no"));
        let copy = take(&rabbit, "errors").await;
        assert_eq!((&*reason(&copy), &*text(&copy, "x-original-routingKey")), ("no", WORK));
        finish(&rabbit, app).await?;
        rabbit.admin().delete_queue("errors").await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_returned_copy_holds_the_delivery_until_it_has_a_route(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.recoverer(Republish::to("amq.topic"))).await?;
    send(&rabbit, [1, 2]).await;

    puppet.next().await.fail(HandlerError::fatal("no"));
    assert_eq!(puppet.pass(1).await, [2], "the listener goes on meanwhile");
    until_unhealthy(&app, "cannot park a failed message").await;
    until_in_flight(&app, 1).await;

    rabbit.admin().declare(errors("#")).await?;
    assert_eq!(take(&rabbit, "errors").await.body, "1");
    until(async || app.health().ready).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn reject_leaves_the_dead_lettering_to_the_broker(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).with_dead_letter_queue()).await?;
    let (listener, mut puppet) = loose_puppet();
    let app = RabbitApp::new(rabbit.config()).recoverer(Republish::to("unused"));
    let app = app.listener(listener.queues(WORK).recoverer(Reject)).start().await?;
    send(&rabbit, [1]).await;

    puppet.next().await.fail(HandlerError::fatal("no"));
    let dead = take(&rabbit, PARKED).await;
    assert_eq!(dead.deaths()[0].reason, "rejected");
    assert!(!dead.properties.headers.contains_key("x-exception-message"));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_recoverer_that_fails_or_panics_is_called_again_and_the_handler_is_not(rabbit: Rabbit) -> anyhow::Result<()> {
    struct Ask(Tell<(FailedMessage, oneshot::Sender<bool>)>);

    #[async_trait]
    impl Recoverer for Ask {
        async fn recover(&self, failed: &FailedMessage, _: &RabbitTemplate) -> Result<Recovered, BoxError> {
            let (answer, answered) = oneshot::channel();
            self.0.tell((failed.clone(), answer));
            answered.await.expect("no answer").then_some(Recovered::Ack).ok_or("the archive is down".into())
        }
    }

    let ((listener, mut puppet), (ask, mut asked)) = (puppet(), probe());
    let app = start(&rabbit, listener.retry(quick(2)).recoverer(Ask(ask))).await?;
    send(&rabbit, [1]).await;
    puppet.fail(2).await;

    let (failed, answer) = asked.next().await;
    assert_eq!(
        (&*failed.reason, failed.info.attempt, &failed.message.body[..]),
        ("the database is down", 2, &b"1"[..])
    );
    answer.send(false).unwrap();
    until_unhealthy(&app, "the archive is down").await;
    drop(asked.next().await);
    asked.next().await.1.send(true).unwrap();
    finish(&rabbit, app).await?;
    assert!(puppet.so_far().is_empty());
    Ok(())
}
