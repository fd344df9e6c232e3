use std::{
    io,
    sync::{Arc, Mutex},
};

use amqp_rabbit::{ListenerState, prelude::*, test::*};

use super::passed_alone;
use crate::{listening::support::*, quorum::no_copies::interrupt};

/// What a service prints with the usual subscriber: every crate's lines from INFO up.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn install() -> Self {
        let log = Self::default();
        let writer = log.clone();
        tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
        log
    }

    fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.0.lock().unwrap())).unwrap()
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Long enough for six attempts with back-off.
const OUTAGE: Duration = Duration::from_millis(1500);

#[rabbit_test]
async fn an_outage_is_logged_once_however_long_it_lasts(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "an_outage_is_logged_once_however_long_it_lasts") {
        return Ok(());
    }
    let log = Log::install();
    let listeners = (0..20).map(|number| puppet().0.id(format!("listener-{number}")));
    let app = rabbit.app().listeners(listeners).start().await?;
    log.take();

    broker.refuse_connections().await;
    broker.drop_connections().await;
    until_state(&app, ListenerState::Recovering).await;
    tokio::time::sleep(OUTAGE).await;
    let outage = log.take();
    assert_eq!(outage.matches("connection lost; reconnecting").count(), 2, "{outage}");
    assert_eq!(outage.matches("cannot connect; trying again").count(), 2, "{outage}");
    assert!(outage.lines().count() <= 10, "{outage}");

    broker.accept_connections().await;
    until(async || app.health().ready).await;
    assert_eq!(log.take().matches("reconnected").count(), 2);
    Ok(())
}

#[rabbit_test]
async fn so_is_a_missing_queue_and_a_message_that_cannot_be_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "so_is_a_missing_queue_and_a_message_that_cannot_be_parked") {
        return Ok(());
    }
    let log = Log::install();
    let (listener, mut puppet) = puppet();
    let listener = listener.queues("missing").missing_queues_fatal(false);
    let _app = start(&rabbit, listener.recoverer(amqp_rabbit::Republish::to("absent"))).await?;
    send(&rabbit, 0..5).await;
    for _ in 0..5 {
        puppet.next().await.fail(HandlerError::fatal("no"));
    }
    tokio::time::sleep(OUTAGE).await;

    let log = log.take();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert_eq!(log.matches("cannot subscribe; trying again").count(), 1, "{log}");
    assert_eq!(log.matches("cannot park a failed message").count(), 1, "{log}");
    assert!(complaints.len() <= 4, "{log}");
    Ok(())
}

#[rabbit_test]
async fn a_healthy_run_logs_no_complaint_and_nothing_for_each_message(rabbit: Rabbit) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "a_healthy_run_logs_no_complaint_and_nothing_for_each_message") {
        return Ok(());
    }
    let log = Log::install();
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, 0..100).await;
    puppet.pass(100).await;
    finish(&rabbit, app).await?;

    let log = log.take();
    assert_holds(&log, "consuming");
    assert!(log.lines().all(|line| line.contains(" INFO ")) && log.lines().count() < 10, "{log}");
    Ok(())
}

#[rabbit_test]
async fn a_message_is_named_before_what_may_be_its_last_run(rabbit: Rabbit) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "a_message_is_named_before_what_may_be_its_last_run") {
        return Ok(());
    }
    let log = Log::install();
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum().delivery_limit(3)).await?;
    rabbit.template().send("", WORK, json(0).with_message_id("order-17")).await?;
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    interrupt(&reader, 3).await?;
    assert!(!log.take().contains("its last time"));

    let (listener, mut puppet) = loose_puppet();
    let _app = reader.app().listener(listener.queues(WORK)).start().await?;
    let _running = puppet.next().await;
    let printed = log.take();
    let warning = printed.lines().find(|line| line.contains("its last time")).expect(&printed);
    for words in ["WARN", "order-17", "queue", WORK] {
        assert_holds(warning, words);
    }
    Ok(())
}
