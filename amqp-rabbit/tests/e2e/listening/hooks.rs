//! Middleware, the error handler and post-processors.

use amqp_rabbit::{MessagePostProcessor, prelude::*, test::*};

use super::support::*;

struct Trace(&'static str, Tell<String>);

#[async_trait]
impl Middleware for Trace {
    async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult {
        self.1.tell(format!("{} before attempt {}", self.0, delivery.info().attempt));
        let result = next.run().await;
        self.1.tell(format!("{} after {}", self.0, result.as_ref().map_or_else(ToString::to_string, |_| "ok".into())));
        result
    }
}

#[rabbit_test]
async fn middleware_runs_around_each_attempt_with_the_apps_outermost(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn panics_once(info: DeliveryInfo) {
        assert!(info.attempt > 1, "boom");
    }

    let (log, mut lines) = probe();
    let listener = panics_once::listener().retry(quick(2)).middleware(Trace("own", log.clone()));
    let app = app(&rabbit).listener(listener).middleware(Trace("app", log)).start().await?;
    send(&rabbit, [1]).await;

    let first =
        ["app before attempt 1", "own before attempt 1", "own after panicked: boom", "app after panicked: boom"];
    assert_eq!(lines.take(4).await, first);
    assert_eq!(lines.take(4).await, ["app before attempt 2", "own before attempt 2", "own after ok", "app after ok"]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn middleware_can_answer_for_the_handler_or_panic(rabbit: Rabbit) -> anyhow::Result<()> {
    struct Gate;

    #[async_trait]
    impl Middleware for Gate {
        async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult {
            match &delivery.message().body[..] {
                b"1" => Ok(Outcome::done()),
                b"2" => panic!("the gate is broken"),
                _ => next.run().await,
            }
        }
    }

    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.middleware(Gate).retry(quick(2))).await?;
    send(&rabbit, 1..=3).await;

    assert_eq!(puppet.pass(1).await, [3]);
    assert_eq!(reason(&take(&rabbit, PARKED).await), "panicked: the gate is broken");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn middleware_sees_the_handlers_time_out(rabbit: Rabbit) -> anyhow::Result<()> {
    let ((listener, _puppet), (log, mut lines)) = (puppet(), probe());
    let _app = start(&rabbit, listener.timeout(20 * MS).middleware(Trace("own", log))).await?;
    send(&rabbit, [1]).await;

    assert_eq!(lines.take(2).await[1], "own after the handler timed out after 20ms");
    Ok(())
}

#[rabbit_test]
async fn the_error_handler_decides_what_a_failure_means(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let listener = listener.retry(quick(2)).on_error(|delivery, error| match &delivery.message().body[..] {
        b"1" => Ok(Outcome::done()),
        b"2" if error.cause().is::<std::io::Error>() => Err(HandlerError::fatal(format!("translated: {error}"))),
        _ => panic!("the error handler is broken"),
    });
    let app = app(&rabbit).on_error(|_, _| Err(HandlerError::discard())).listener(listener).start().await?;
    send(&rabbit, 1..=3).await;

    puppet.fail(1).await;
    puppet.next().await.fail(std::io::Error::other("disk full"));
    assert_eq!(puppet.fail(2).await, [(3, 1), (3, 2)]);
    assert_eq!(reason(&take(&rabbit, PARKED).await), "translated: disk full");
    assert_eq!(reason(&take(&rabbit, PARKED).await), "the database is down");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_apps_error_handler_can_discard_undecodable_messages(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = app(&rabbit).on_error(|_, _| Err(HandlerError::discard())).listener(listener).start().await?;
    rabbit.template().convert_and_send("", WORK, &["no number"]).await?;
    send(&rabbit, [1]).await;

    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn post_processors_run_once_in_order_and_the_original_is_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let append = |digit: &'static str| {
        move |message: &mut Message| message.body = [&message.body[..], digit.as_bytes()].concat().into()
    };
    let (listener, mut puppet) = puppet();
    let listener = listener.after_receive(append("2")).after_receive(append("3")).retry(quick(2));
    let app = app(&rabbit).configure_template(move |it| it.after_receive(append("4"))).listener(listener);
    let app = app.start().await?;
    send(&rabbit, [1]).await;

    assert_eq!(puppet.fail(2).await, [(1234, 1), (1234, 2)]);
    assert_eq!(take(&rabbit, PARKED).await.body, "1");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_post_processor_that_fails_or_panics_parks_the_message(rabbit: Rabbit) -> anyhow::Result<()> {
    struct Verify;

    impl MessagePostProcessor for Verify {
        fn process(&self, message: &mut Message) -> Result<(), BoxError> {
            assert_ne!(message.body, "2");
            if message.body == "1" { Err("bad signature".into()) } else { Ok(()) }
        }
    }

    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.after_receive(Verify)).await?;
    send(&rabbit, 1..=3).await;

    assert_eq!(puppet.pass(1).await, [3]);
    assert_eq!(reason(&take(&rabbit, PARKED).await), "bad signature");
    assert_holds(reason(&take(&rabbit, PARKED).await), "panicked");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_compressed_message_is_unpacked_unless_it_is_over_the_limit(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = app(&rabbit).configure_template(|it| it.with_decompression_limit(100)).listener(listener).start().await?;
    let mut events = app.events();
    rabbit.template().convert_and_send("", WORK, &" ".repeat(1000)).process_with(Compress::gzip()).await?;
    rabbit.template().convert_and_send("", WORK, &7).process_with(Compress::deflate()).await?;

    assert_eq!(puppet.pass(1).await, [7]);
    assert_holds(format!("{:?}", until_event(&mut events, |it| matches!(it, Event::Parked { .. })).await), "100");
    assert_eq!(take(&rabbit, PARKED).await.body.len(), 1000, "the parked copy still unpacks");
    finish(&rabbit, app).await
}
