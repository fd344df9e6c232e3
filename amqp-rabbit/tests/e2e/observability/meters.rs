use std::collections::BTreeMap;

use amqp_rabbit::{prelude::*, test::*};
use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};

use super::passed_alone;
use crate::listening::support::*;

/// Each series that is not zero. A histogram stands as its count.
fn series(snapshotter: &Snapshotter) -> BTreeMap<String, u64> {
    let all = snapshotter.snapshot().into_vec().into_iter().map(|(key, .., value)| {
        let labels = key.key().labels().map(|label| format!(" {}={}", label.key(), label.value()));
        let value = match value {
            DebugValue::Counter(count) => count,
            DebugValue::Gauge(level) => level.0 as u64,
            DebugValue::Histogram(values) => values.len() as u64,
        };
        (format!("{}{}", key.key().name(), labels.collect::<String>()), value)
    });
    all.filter(|(_, value)| *value > 0).collect()
}

#[rabbit_test]
async fn every_series_counts_what_happened(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    if passed_alone(module_path!(), "every_series_counts_what_happened") {
        return Ok(());
    }
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install()?;
    let (listener, mut puppet) = puppet();
    let listener = listener.declare(QueueBuilder::durable(PARKED)).retry(quick(2).then_later(1, 10 * MS));
    let app = start(&rabbit, listener).await?;
    let (template, mut events) = (app.template(), app.events());
    broker.drop_connections().await;
    until_event(&mut events, |event| matches!(event, Event::Consuming { .. })).await;
    until(async || app.health().ready).await;

    template.convert_and_send("", "nowhere", &0).await.unwrap_err();
    template.convert_and_send("", WORK, &1).await?;
    puppet.fail(3).await;
    template.convert_and_send("", WORK, "no number").await?;
    template.convert_and_send("", WORK, &2).await?;
    puppet.next().await.fail(HandlerError::requeue());
    puppet.next().await.fail(HandlerError::discard());
    template.convert_and_send("", WORK, &3).await?;
    puppet.next().await.fail(HandlerError::busy(Duration::ZERO, "429"));
    puppet.pass(1).await;
    template.convert_and_send("", WORK, &5).await?;
    puppet.next().await.fail(HandlerError::busy(HOUR, "429"));
    soon(app.idle()).await;
    template.convert_and_send("", WORK, &4).await?;
    let _running = puppet.next().await;
    until_in_flight(&app, 1).await;

    let expected = [
        // Six sends, one retry, one postponed copy and two parked copies.
        ("rabbitmq_confirm_seconds", 10),
        ("rabbitmq_sends_total outcome=confirmed", 10),
        ("rabbitmq_sends_total outcome=unroutable", 1),
        ("rabbitmq_handler_seconds listener=work outcome=ok", 1),
        ("rabbitmq_handler_seconds listener=work outcome=error", 3),
        ("rabbitmq_handler_seconds listener=work outcome=undecodable", 1),
        ("rabbitmq_handler_seconds listener=work outcome=requeue", 1),
        ("rabbitmq_handler_seconds listener=work outcome=discard", 1),
        ("rabbitmq_handler_seconds listener=work outcome=busy", 2),
        ("rabbitmq_postponed_total listener=work via=process", 1),
        ("rabbitmq_postponed_total listener=work via=broker", 1),
        ("rabbitmq_in_flight listener=work", 1),
        ("rabbitmq_retries_total listener=work via=process", 1),
        ("rabbitmq_retries_total listener=work via=broker", 1),
        ("rabbitmq_delays_total outcome=delivered", 1),
        ("rabbitmq_parked_total listener=work", 2),
        ("rabbitmq_reconnects_total connection=consuming", 1),
        ("rabbitmq_reconnects_total connection=publishing", 1),
    ];
    assert_eq!(series(&snapshotter), expected.map(|(name, value)| (name.to_owned(), value)).into());
    Ok(())
}
