//! What a failing test says.

use amqp_rabbit::{prelude::*, test::*};

use super::{assert_says, failure_of, queues};

const BRIEFLY: Duration = Duration::from_millis(50);

/// A listener that sends to a key that nothing is bound for.
async fn ship_to_nowhere(rabbit: &Rabbit) -> anyhow::Result<()> {
    let ship = async |text: String, template: RabbitTemplate| {
        template.convert_and_send("orders", "shiped", &text).await.map_err(HandlerError::fatal)
    };
    let topology = queues(["placed", "shipped"])
        .with(ExchangeBuilder::direct("orders"))
        .with(BindingBuilder::bind("placed").to("orders").with("placed"))
        .with(BindingBuilder::bind("shipped").to("orders").with("shipped"));
    rabbit.start(rabbit.app().topology(topology).listener(Listener::new(ship).id("ship").queues("placed"))).await?;
    rabbit.template().convert_and_send("orders", "placed", "one").message_id("m-1").await?;
    rabbit.idle().await;
    Ok(())
}

fn failure_after_shipping(test: RabbitTest, then: impl AsyncFnOnce(Rabbit)) -> String {
    failure_of(|| {
        test.run(async |rabbit: Rabbit| {
            ship_to_nowhere(&rabbit).await.unwrap();
            then(rabbit).await;
        })
    })
}

#[test]
fn a_missing_message_shows_the_handlers_and_the_queues() {
    let failure = failure_after_shipping(RabbitTest::new(), async |rabbit| {
        rabbit.within(BRIEFLY).expect::<u32>("shipped").await;
    });
    assert_says(
        &failure,
        &[
            file!(),
            r#"expected a u32 on queue "shipped", but gave up after 50ms"#,
            r#"ship got "m-1" from "placed" (exchange "orders", key "placed"), attempt 1: Err(Fatal): no queue takes"#,
            "with key 'shiped'",
            r#""placed.dlq": 1 ready"#,
            r#""shipped": 0 ready"#,
            r#"ship on ["placed"]: Consuming, 0 in flight"#,
        ],
    );
}

#[test]
fn the_bundled_broker_adds_each_route() {
    let failure = failure_after_shipping(RabbitTest::new().broker(Broker::builder()), async |_| panic!("any panic"));
    let (journeys, lost) = failure.split_once("Unroutable or dropped:\n").unwrap();
    assert_says(journeys, &["any panic", r#"("m-1") was routed to "placed""#, r#"was routed to "placed.dlq""#]);
    assert_says(lost, &[r#"matched no queue from exchange "orders" with key "shiped""#]);
    assert!(!lost.contains(r#"with key "placed.dlq""#), "the parked copy was not lost:\n{lost}");
}

#[test]
fn each_expectation_names_what_it_found() {
    let fails = |check: fn(Rabbit) -> futures::future::LocalBoxFuture<'static, ()>, text| {
        assert_says(&failure_after_shipping(RabbitTest::new(), async |rabbit| check(rabbit).await), &[text]);
    };
    macro_rules! fails {
        (|$rabbit:ident| $check:expr, $text:expr) => {
            fails(|$rabbit| Box::pin(async move { _ = $check.await }), $text)
        };
    }
    fails!(|it| it.expect::<u32>("placed.dlq"), r#""one" (3 bytes of text/plain) does not convert"#);
    fails!(|it| it.expect_nothing("placed.dlq"), r#"expected nothing on queue "placed.dlq", but found "one""#);
    fails!(|it| it.expect_nothing("misspelt"), "no queue 'misspelt'");
    fails!(|it| it.within(BRIEFLY).expect_dead_letter("shipped"), r#"expected a dead letter from queue "shipped""#);
    fails!(|it| it.tap("amq.topic"), "use Rabbit::subscribe");
    fails!(|it| it.subscribe("misspelt", "#"), "no exchange 'misspelt'");
}

#[test]
fn a_missed_deadline_shows_the_handler_that_hangs() {
    // The deadline is real time. On a loaded machine it can pass before the handler starts; a longer one is tried then.
    let failure = (0..6).map(|round| Duration::from_millis(250 << round)).find_map(|timeout| {
        let (started, has_started) = std::sync::mpsc::channel();
        let hang = move |_: Message| {
            started.send(()).unwrap();
            std::future::pending::<()>()
        };
        let failure = failure_of(|| {
            RabbitTest::new().timeout(timeout).run(async |rabbit: Rabbit| {
                let listener = Listener::new(hang).id("hang").queues("orders");
                rabbit.start(rabbit.app().topology(queues(["orders"])).listener(listener)).await?;
                rabbit.template().convert_and_send("", "orders", "one").await?;
                rabbit.idle().await;
                anyhow::Ok(())
            })
        });
        has_started.try_recv().is_ok().then_some(failure)
    });
    assert_says(&failure.unwrap(), &["the test missed its deadline of", "attempt 1: has not returned", "1 in flight"]);
}

#[rabbit_test]
async fn a_report_is_bounded_and_holds_no_control_characters(rabbit: Rabbit) -> anyhow::Result<()> {
    let quote = Listener::new(async |text: String| Err::<(), _>(HandlerError::fatal(text))).queues("orders");
    rabbit.start(rabbit.app().topology(queues(["orders"])).listener(quote)).await?;
    let (template, text) = (rabbit.template(), format!("\x1b[2J{}", "long ".repeat(1000)));
    template.send_all((0..100).map(|_| template.convert_and_send("", "orders", &text))).await;
    rabbit.idle().await;

    let report = rabbit.report().await;
    assert_says(&report, &["(60 more before these)", r"\u{1b}[2Jlong"]);
    assert!(!report.contains('\x1b') && report.len() < 40_000, "{} bytes", report.len());
    Ok(())
}
