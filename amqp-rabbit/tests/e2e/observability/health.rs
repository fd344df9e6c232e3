use amqp_rabbit::{ListenerState, prelude::*, test::*};
use serde_json::json;

use crate::listening::support::{self, *};

#[rabbit_test]
async fn the_json_of_a_ready_app_and_of_one_in_an_outage(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    rabbit.template().send("", WORK, support::json(1)).await?;
    let _running = puppet.next().await;

    let address = broker.addr().to_string();
    let connection =
        |role| json!({ "role": role, "address": address, "connected": true, "blocked": false, "reason": null });
    let expected = json!({
        "ready": true,
        "reason": null,
        "connections": [connection("publishing"), connection("consuming")],
        "listeners": [{ "id": "work", "queues": ["work"], "state": "consuming", "in_flight": 1, "reason": null }],
    });
    assert_eq!(serde_json::to_value(app.health())?, expected);

    broker.refuse_connections().await;
    broker.drop_connections().await;
    until_state(&app, ListenerState::Recovering).await;
    until_unhealthy(&app, "publishing connection: not connected").await;
    let health = serde_json::to_value(app.health())?;
    assert_eq!([&health["ready"], &health["connections"][1]["connected"]], [false, false]);
    assert_eq!(health["listeners"][0]["state"], "recovering");
    assert_holds(health["listeners"][0]["reason"].as_str().unwrap(), "queue 'work'");
    assert!(!health.to_string().contains("guest:guest"));
    Ok(())
}

#[rabbit_test]
async fn one_lost_queue_of_several_makes_the_app_unready(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("theirs")).await?;
    let app = start(&rabbit, puppet().0.queues("theirs")).await?;
    assert!(app.health().ready);

    rabbit.admin().delete_queue("theirs").await?;
    until_unhealthy(&app, "listener 'work': cannot subscribe to queue 'theirs'").await;
    assert!(app.health().connections.iter().all(|connection| connection.connected));
    handle(&app).stop().await?;
    assert!(app.health().ready);
    Ok(())
}

#[rabbit_test]
async fn events_tell_a_listeners_life(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.auto_startup(false)).await?;
    let mut events = app.events();
    handle(&app).start().await?;
    rabbit.template().send("", WORK, support::json(1).with_message_id("m-1")).await?;
    puppet.next().await.fail(HandlerError::fatal("no"));
    app.shutdown().await?;

    let work = || WORK.to_owned();
    for expected in [
        Event::Consuming { listener: work(), queue: work() },
        Event::Parked { listener: work(), queue: work(), message_id: Some("m-1".into()), reason: "no".into() },
        Event::Stopped { listener: work() },
    ] {
        assert_eq!(soon(events.recv()).await, Some(expected));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[rabbit_test]
async fn an_idle_app_is_not_polled(rabbit: Rabbit) -> anyhow::Result<()> {
    if super::passed_alone(module_path!(), "an_idle_app_is_not_polled") {
        return Ok(());
    }
    let wake_ups = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path().join("status"));
        let of_thread = |status: String| {
            status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<i64>().ok())
        };
        threads.filter_map(|status| of_thread(std::fs::read_to_string(status).ok()?)).sum::<i64>()
    };
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.concurrency(8)).await?;
    send(&rabbit, 0..20).await;
    puppet.pass(20).await;
    soon(app.idle()).await;

    let before = wake_ups();
    assert!(before > 0);
    tokio::time::sleep(1000 * MS).await;
    // The test's own timer and the last acks account for a few.
    let woken = wake_ups() - before;
    assert!(woken < 20, "threads woke {woken} times");
    Ok(())
}
