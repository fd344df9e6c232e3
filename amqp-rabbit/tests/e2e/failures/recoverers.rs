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

const SPRING_REJECTS: (&str, &str) = ("SPRING_RABBITMQ_LISTENER_SIMPLE_DEFAULT_REQUEUE_REJECTED", "false");

/// Starts `listener` with the listener settings of one variable, and sends it a body that does not decode.
async fn fail_once(rabbit: &Rabbit, variable: (&str, &str), listener: Listener) -> anyhow::Result<RunningApp> {
    let config = rabbit.config().listener(RabbitConfig::from_vars([variable])?.listener);
    let app = RabbitApp::new(config).listener(listener).start().await?;
    rabbit.template().convert_and_send("", WORK, "no number").await?;
    Ok(app)
}

async fn dead_letter_by_policy(rabbit: &Rabbit, to: &str) {
    let policy = Policy::new("dead", "^work$").set("dead-letter-exchange", "").set("dead-letter-routing-key", to);
    rabbit.set_policy(policy).await;
}

#[rabbit_test]
async fn with_springs_setting_an_exchange_from_a_policy_gets_the_message(rabbit: Rabbit) -> anyhow::Result<()> {
    dead_letter_by_policy(&rabbit, "morgue").await;
    rabbit.admin().declare(QueueBuilder::durable("morgue")).await?;
    let app = fail_once(&rabbit, SPRING_REJECTS, puppet().0).await?;

    assert_eq!(take(&rabbit, "morgue").await.deaths()[0].reason, "rejected");
    assert_eq!(take(&rabbit, PARKED).await.body, "no number");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_springs_setting_and_no_foreign_exchange_there_is_one_copy(rabbit: Rabbit) -> anyhow::Result<()> {
    let source = QueueBuilder::durable(WORK);
    for topology in [Topology::from(source.clone()), source.clone().stream().into(), source.with_dead_letter_queue()] {
        let app = fail_once(&rabbit, SPRING_REJECTS, loose_puppet().0.queues(WORK).declare(topology)).await?;
        assert_eq!(text(&take(&rabbit, PARKED).await, "x-original-queue"), WORK);
        app.shutdown().await?;
        assert_eq!(rabbit.admin().delete_queue(PARKED).await?, 0);
        rabbit.admin().delete_queue(WORK).await?;
    }
    Ok(())
}

#[rabbit_test]
async fn with_springs_setting_a_loop_from_a_policy_ends(rabbit: Rabbit) -> anyhow::Result<()> {
    dead_letter_by_policy(&rabbit, "wait").await;
    let waiting = QueueBuilder::durable("wait").ttl(MS).dead_letter_exchange("").dead_letter_routing_key(WORK);
    let app = fail_once(&rabbit, SPRING_REJECTS, puppet().0.declare(waiting)).await?;

    for rounds in [None, Some(5)] {
        assert_eq!(take(&rabbit, PARKED).await.header("amqp-rabbit-rounds")?, rounds);
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_loop_through_republish_ends(rabbit: Rabbit) -> anyhow::Result<()> {
    let app = fail_once(&rabbit, ("AMQP_RABBIT_LISTENER_RECOVERER", "republish:/work"), puppet().0).await?;
    assert_eq!(take(&rabbit, PARKED).await.header("amqp-rabbit-rounds")?, Some(5));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_configuration_names_the_recoverer_unless_the_code_does(rabbit: Rabbit) -> anyhow::Result<()> {
    dead_letter_by_policy(&rabbit, "errors").await;
    rabbit.admin().declare(errors("error.work")).await?;
    let reject = ("AMQP_RABBIT_LISTENER_RECOVERER", "reject");
    for (listener, deaths) in [(puppet().0, 1), (puppet().0.recoverer(Republish::to("amq.topic")), 0)] {
        let app = fail_once(&rabbit, reject, listener).await?;
        assert_eq!(take(&rabbit, "errors").await.deaths().len(), deaths);
        finish(&rabbit, app).await?;
    }
    Ok(())
}

#[rabbit_test]
async fn each_part_of_a_batch_keeps_an_id_of_its_own_when_it_is_retried_or_parked(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    rabbit.template().convert_and_send_batch("", WORK, [1, 2]).message_id("b").await?;
    for (id, error) in [
        ("b#0", HandlerError::fatal("no")),
        ("b#1", HandlerError::retry_after(MS, "later")),
        ("b#1", HandlerError::fatal("no")),
    ] {
        let call = puppet.next().await;
        assert_eq!(call.message.properties.message_id.as_deref(), Some(id));
        call.fail(error);
    }
    for id in ["b#0", "b#1"] {
        assert_eq!(take(&rabbit, PARKED).await.properties.message_id.as_deref(), Some(id));
    }
    finish(&rabbit, app).await
}
