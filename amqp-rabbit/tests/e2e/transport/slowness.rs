//! Links that are slow, but not dead.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::watch,
};

use crate::rig::*;

/// Passes 50 KB a second at most, so that one full frame takes longer than two heartbeats of a second.
async fn trickle(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Result<()> {
    let mut piece = [0; 1000];
    while let count @ 1.. = from.read(&mut piece).await? {
        to.write_all(&piece[..count]).await?;
        tokio::time::sleep(Duration::from_micros(20) * count as u32).await;
    }
    anyhow::bail!("closed")
}

async fn slow_link(rabbit: &Rabbit) -> Result<Proxy> {
    Proxy::relaying(rabbit.config(), async |mut client, mut broker| {
        let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
        tokio::try_join!(trickle(from_client, to_broker), trickle(from_broker, to_client)).map(drop)
    })
    .await
}

#[rabbit_test]
async fn a_call_does_not_time_out_while_its_answer_waits_behind_deliveries(rabbit: Rabbit) -> Result<()> {
    let (direct, slow) = (connect(rabbit.config(), &["down"]).await?, slow_link(&rabbit).await?);
    let (listener, mut seen) = recorder("down");
    let listener = listener.prefetch(10);
    let app = RabbitApp::new(slow.config().rpc_timeout(Duration::from_secs(2))).listener(listener).start().await?;

    direct.send_all((0..10).map(|_| direct.send("", "down", Message::new(vec![7; 20_000])))).await;
    seen.next().await;
    assert_eq!(depth(&app.template(), "down").await, 0);
    seen.take(9).await;
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_pause_behind_a_backlog_ends_no_connection(rabbit: Rabbit) -> Result<()> {
    let (direct, slow) = (connect(rabbit.config(), &["down"]).await?, slow_link(&rabbit).await?);
    let (listener, mut seen) = recorder("down");
    let config = slow.config().rpc_timeout(Duration::from_secs(2)).heartbeat(Duration::from_secs(1));
    let app = RabbitApp::new(config).listener(listener).start().await?;
    let (listener, mut events) = (app.listener("down").expect("no listener"), app.events());

    direct.send_all((0..10).map(|_| direct.send("", "down", Message::new(vec![7; 20_000])))).await;
    seen.next().await;
    listener.pause().await;
    assert!(app.admin().queue_info("down").await?.is_some());
    while let Some(event) = cancel_after(1, events.recv()).await {
        assert!(!matches!(event, Some(Event::Disconnected { .. })), "{event:?}");
    }
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_frame_that_takes_longer_than_two_heartbeats_ends_no_connection(rabbit: Rabbit) -> Result<()> {
    let direct = connect(rabbit.config(), &["down", "up"]).await?;
    let slow = slow_link(&rabbit).await?;
    let (listener, mut seen) = recorder("down");
    let app = RabbitApp::new(slow.config().heartbeat(Duration::from_secs(1))).listener(listener).start().await?;
    let mut events = app.template().events();

    let message = Message::new(vec![7; 200_000]);
    direct.send("", "down", message.clone()).await?;
    app.template().send("", "up", message.clone()).timeout(PATIENCE).await?;

    let (received, info) = seen.next().await;
    assert!(received.body == message.body && !info.redelivered);
    assert_eq!(depth(&direct, "up").await, 1);
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_call_that_is_answered_late_fails_alone(rabbit: Rabbit) -> Result<()> {
    let (flow, flowing) = watch::channel(true);
    let proxy = Proxy::relaying(rabbit.config(), move |mut client, mut broker| {
        let mut flowing = flowing.clone();
        async move {
            let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) = (client.split(), broker.split());
            let answers = async {
                let mut piece = [0; 4096];
                while let count @ 1.. = from_broker.read(&mut piece).await? {
                    drop(flowing.wait_for(|flows| *flows).await);
                    to_client.write_all(&piece[..count]).await?;
                }
                Ok(())
            };
            Ok(tokio::try_join!(tokio::io::copy(&mut from_client, &mut to_broker), answers).map(drop)?)
        }
    });
    let proxy = proxy.await?;
    connect(rabbit.config(), &["work"]).await?;
    let (listener, mut seen) = recorder("work");
    let app = RabbitApp::new(proxy.config().rpc_timeout(BRIEF * 10)).listener(listener).start().await?;
    let (template, mut events) = (app.template(), app.template().events());

    flow.send_replace(false);
    assert_mentions(soon(template.admin().purge_queue("work")).await.unwrap_err(), &["no answer"]);
    flow.send_replace(true);

    // The late answer to the purge is not taken for this one.
    assert_eq!(template.admin().queue_info("work").await?.map(|queue| queue.consumers), Some(1));
    template.convert_and_send("", "work", &1).await?;
    seen.next().await;
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(app.shutdown().await?)
}
