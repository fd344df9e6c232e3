//! Handlers that take an `Acknowledgment`.

use amqp_rabbit::{AckError, prelude::*, test::*};

use crate::listening::support::*;

type Token = (u32, DeliveryInfo, Acknowledgment);

/// Gives the token to the test, so it outlives the handler.
#[rabbit_listener(queues = WORK)]
async fn hand_over(Payload(n): Payload<u32>, info: DeliveryInfo, ack: Acknowledgment, State(to): State<Tell<Token>>) {
    to.tell((n, info, ack));
}

pub(crate) fn manual() -> (Listener, Seen<Token>) {
    let (tell, tokens) = probe::<Token>();
    (hand_over::listener().state(tell).retry(quick(3)), tokens)
}

#[rabbit_test]
async fn ack_requeue_and_reject_do_what_they_say(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn settle(order: String, info: DeliveryInfo, ack: Acknowledgment) -> Result<(), AckError> {
        match &*order {
            "ack" => ack.ack().await,
            "requeue" if !info.redelivered => ack.nack(true).await,
            "requeue" => ack.nack(false).await,
            _ => ack.reject().await,
        }
    }

    let topology = QueueBuilder::durable(WORK).with_dead_letter_queue();
    let app = start(&rabbit, settle::listener().declare(topology)).await?;
    for order in ["ack", "reject", "requeue"] {
        rabbit.template().convert_and_send("", WORK, order).await?;
    }
    for order in ["reject", "requeue"] {
        let dead = take(&rabbit, PARKED).await;
        assert_eq!((&dead.body[..], &*dead.deaths()[0].reason), (order.as_bytes(), "rejected"));
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn tokens_outlive_their_handlers_and_settle_in_any_order(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = app(&rabbit).listener(listener).start().await?;
    send(&rabbit, 1..=5).await;

    let mut held = tokens.take(5).await;
    let second = held.remove(1);
    for (.., ack) in held.into_iter().rev() {
        ack.ack().await?;
    }
    until_in_flight(&app, 1).await;
    second.2.nack(true).await?;
    let (number, info, ack) = tokens.next().await;
    assert_eq!((number, info.redelivered), (2, true));
    ack.ack().await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_token_that_the_handler_forgets_is_a_failed_attempt(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, prefetch = 1)]
    async fn forget(_: Acknowledgment) {}

    let app = app(&rabbit).retry(quick(3)).listener(forget::listener()).start().await?;
    send(&rabbit, [1, 2]).await;

    for _ in 0..2 {
        let parked = take(&rabbit, PARKED).await;
        assert_holds(reason(&parked), "dropped its Acknowledgment");
        assert_eq!(parked.header("retry-count")?, Some(3));
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn so_is_one_that_is_dropped_later(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = app(&rabbit).listener(listener).start().await?;
    send(&rabbit, [1]).await;

    for attempt in 1..=3 {
        assert_eq!(tokens.next().await.1.attempt, attempt);
    }
    assert_holds(reason(&take(&rabbit, PARKED).await), "dropped its Acknowledgment");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_error_or_a_panic_after_the_ack_is_not_retried(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn regret(Payload(n): Payload<u32>, ack: Acknowledgment, State(to): State<Tell<u32>>) -> anyhow::Result<()> {
        ack.ack().await?;
        to.tell(n);
        assert_ne!(n, 2);
        anyhow::bail!("too late")
    }

    let (tell, mut seen) = probe::<u32>();
    let app = app(&rabbit).state(tell).listener(regret::listener()).start().await?;
    send(&rabbit, 1..=3).await;

    assert_eq!(seen.take(3).await, [1, 2, 3]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_token_of_a_failed_attempt_is_revoked(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn leak(ack: Acknowledgment, State(to): State<Tell<Acknowledgment>>) -> Result<(), HandlerError> {
        to.tell(ack);
        Err(HandlerError::fatal("no"))
    }

    let (tell, mut tokens) = probe::<Acknowledgment>();
    let app = app(&rabbit).state(tell).listener(leak::listener()).start().await?;
    send(&rabbit, [1]).await;

    take(&rabbit, PARKED).await;
    assert_eq!(tokens.next().await.ack().await, Err(AckError::Revoked));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn invalid_json_at_prefetch_1_does_not_block_the_next_message(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = app(&rabbit).listener(listener.prefetch(1)).start().await?;
    rabbit.template().send("", WORK, Message::new("{oops").with_content_type("application/json")).await?;
    send(&rabbit, [2]).await;

    let (number, _, ack) = tokens.next().await;
    assert_eq!(number, 2);
    ack.ack().await?;
    assert_eq!(take(&rabbit, PARKED).await.body, "{oops");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_ack_from_two_reconnects_ago_never_reaches_the_new_channel(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = app(&rabbit).listener(listener).start().await?;
    send(&rabbit, [1]).await;

    let mut stale = Vec::new();
    for _ in 0..2 {
        stale.push(tokens.next().await);
        broker.drop_connections().await;
    }
    let (_, info, current) = tokens.next().await;
    for (_, old, ack) in stale {
        assert_eq!(old.delivery_tag, info.delivery_tag);
        assert_eq!(ack.ack().await, Err(AckError::Stale));
    }
    current.nack(true).await?;
    tokens.next().await.2.ack().await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_handlers_signature_sets_the_mode_whatever_the_configuration_says(rabbit: Rabbit) -> anyhow::Result<()> {
    let with = |mode| app(&rabbit).configure(|it| it.listener(ListenerSettings::default().ack_mode(mode)));

    let (listener, mut puppet) = puppet();
    let app = with(AckMode::Manual).listener(listener).start().await?;
    send(&rabbit, [1]).await;
    puppet.pass(1).await;
    finish(&rabbit, app).await?;

    let (listener, mut tokens) = manual();
    let app = with(AckMode::None).listener(listener).start().await?;
    send(&rabbit, [2]).await;
    tokens.next().await.2.nack(true).await?;
    tokens.next().await.2.ack().await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_mode_that_contradicts_the_signature_fails_the_start(rabbit: Rabbit) -> anyhow::Result<()> {
    for listener in [manual().0.ack_mode(AckMode::None), puppet().0.ack_mode(AckMode::Manual)] {
        assert_holds(start_error(app(&rabbit).listener(listener)).await, "manual if, and only if");
    }
    let greedy = Listener::new(async |_: Acknowledgment, _: Acknowledgment| {}).queues(WORK);
    assert_holds(start_error(app(&rabbit).listener(greedy)).await, "more than one Acknowledgment");
    Ok(())
}
