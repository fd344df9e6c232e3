//! Futures, channels and consumers that are dropped at each point where they wait.

use std::{future::poll_fn, pin::pin, task::Poll};

use amqp_rabbit::{BrokerError, prelude::*, test::*};
use amqp_transport::{Connection, ConsumeOptions, OpenOptions, Publication, TopologyCall};
use anyhow::Result;

use crate::rig::*;

const CHANNEL_MAX: u16 = 4;
const MESSAGES: u32 = 20;
/// What is on the wire at a drop is a race, so each point is tried several times.
const ROUNDS: usize = 10;

fn options(rabbit: &Rabbit) -> OpenOptions {
    let settings = rabbit.config().connection;
    OpenOptions {
        username: settings.credentials.username,
        password: settings.credentials.password,
        vhost: settings.vhost,
        channel_max: Some(CHANNEL_MAX),
        ..OpenOptions::new(settings.addresses[0].clone())
    }
}

/// A connection, and the queue `work` with its messages.
async fn prepare(rabbit: &Rabbit) -> Result<(Connection, RabbitTemplate)> {
    let template = connect(rabbit.config(), &["work"]).await?;
    for number in 0..MESSAGES {
        template.convert_and_send("", "work", &number).await?;
    }
    Ok((Connection::open(&options(rabbit)).await?, template))
}

/// Drops the work at its first wait, then at its second, and so on until it gets to its end. `check` follows each.
async fn drop_at_each_wait<T, E>(work: impl AsyncFn() -> Result<T, E>, check: impl AsyncFn()) -> Result<(), E> {
    for _ in 0..ROUNDS {
        for last_wait in 0.. {
            let outcome = {
                let (mut work, mut waits) = (pin!(work()), 0..last_wait);
                let stepped = poll_fn(|cx| match work.as_mut().poll(cx) {
                    Poll::Pending if waits.next().is_none() => Poll::Ready(None),
                    polled => polled.map(Some),
                });
                soon(stepped).await.transpose()?.map(drop)
            };
            check().await;
            if outcome.is_some() {
                assert!(last_wait > 0, "the work never waits");
                break;
            }
        }
    }
    Ok(())
}

async fn until_every_channel_is_free(connection: &Connection) {
    until(async || {
        let mut channels = Vec::new();
        for _ in 0..CHANNEL_MAX {
            channels.extend(connection.channel().await);
        }
        assert!(connection.is_open(), "{}", connection.ended().await);
        let all_opened = channels.len() == usize::from(CHANNEL_MAX);
        for channel in channels {
            channel.close().await.expect("a new channel does not close");
        }
        all_opened
    })
    .await;
}

async fn until_all_is_back(template: &RabbitTemplate) {
    until(async || {
        let queue = template.admin().queue_info("work").await.expect("no queue info").expect("no such queue");
        (queue.messages, queue.consumers) == (MESSAGES, 0)
    })
    .await;
}

#[rabbit_test]
async fn a_channel_closes_and_gives_back_what_it_holds(rabbit: Rabbit) -> Result<()> {
    let (connection, template) = prepare(&rabbit).await?;
    let work = async || {
        let channel = connection.channel().await?;
        channel.set_prefetch(5).await?;
        channel.get("work").await?;
        let mut consumer = channel.consume("work", &ConsumeOptions::default()).await?;
        consumer.next().await?;
        consumer.cancel().await?;
        channel.close().await
    };
    let check = async || {
        until_every_channel_is_free(&connection).await;
        until_all_is_back(&template).await;
    };
    Ok(drop_at_each_wait(work, check).await?)
}

#[rabbit_test]
async fn a_consumer_ends_and_gives_back_what_it_holds_while_its_channel_stays(rabbit: Rabbit) -> Result<()> {
    let (connection, template) = prepare(&rabbit).await?;
    let channel = connection.channel().await?;
    for turns in 0..MESSAGES as usize {
        let consumer = channel.consume("work", &ConsumeOptions::default()).await?;
        cancel_after(turns, consumer.cancel()).await.transpose()?;
        drop(consumer);
        channel.round_trip().await?;
        until_all_is_back(&template).await;
    }
    Ok(())
}

#[rabbit_test]
async fn a_consumer_that_is_dropped_as_it_starts_takes_its_channel_with_it(rabbit: Rabbit) -> Result<()> {
    let (connection, template) = prepare(&rabbit).await?;
    for _ in 0..ROUNDS {
        let channel = connection.channel().await?;
        let has_started = cancel_after(1, channel.consume("work", &ConsumeOptions::default())).await.is_some();
        assert_eq!(channel.is_open(), has_started);
        until_all_is_back(&template).await;
    }
    until_every_channel_is_free(&connection).await;
    Ok(())
}

#[rabbit_test]
async fn a_fetch_that_is_dropped_gives_its_message_back(rabbit: Rabbit) -> Result<()> {
    let (connection, template) = prepare(&rabbit).await?;
    let channel = connection.channel().await?;
    for _ in 0..MESSAGES * 2 {
        if let Some(fetched) = cancel_after(1, channel.get("work")).await {
            channel.settle(fetched?.expect("the queue is empty").tag, amqp_transport::Settlement::Requeue);
        }
        channel.round_trip().await?;
        until_all_is_back(&template).await;
    }
    Ok(())
}

#[rabbit_test]
async fn a_drop_that_crosses_the_brokers_own_close_leaves_the_connection_whole(rabbit: Rabbit) -> Result<()> {
    let (connection, _) = prepare(&rabbit).await?;
    let work = async || {
        let channel = connection.channel().await?;
        channel.publish(&Publication::without_properties("absent", "", "refused".into())?).await?;
        assert!(matches!(channel.round_trip().await, Err(BrokerError::Refused { code: 404, .. })));
        let mut topology = connection.topology_channel();
        assert!(topology.call(TopologyCall::CountQueue("absent")).await.is_err());
        topology.call(TopologyCall::CountQueue("work")).await
    };
    Ok(drop_at_each_wait(work, async || until_every_channel_is_free(&connection).await).await?)
}

#[rabbit_test]
async fn a_connection_that_is_dropped_as_it_opens_or_closes_is_gone(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let options = options(&rabbit);
    let others = broker.connections().await.len();
    let work = async || {
        let connection = Connection::open(&options).await?;
        let _channel = connection.channel().await?;
        connection.close(PATIENCE).await;
        anyhow::Ok(())
    };
    drop_at_each_wait(work, async || until(async || broker.connections().await.len() == others).await).await
}

#[rabbit_test]
async fn a_declaration_that_is_dropped_leaves_no_queue_unbound(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["first"]).await?;
    cancel_after(1, template.admin().declare(fanout("orders"))).await.transpose()?;
    until(async || template.convert_and_send("orders", "", &1).await.is_ok()).await;
    Ok(())
}

/// RabbitMQ 3 cuts its text at a count of bytes, which can be inside a character.
#[rabbit_test]
async fn a_refusal_that_quotes_a_long_name_ends_only_its_channel(rabbit: Rabbit) -> Result<()> {
    let (connection, _) = prepare(&rabbit).await?;
    for start in ["", "a", "aa"] {
        let name = format!("{start}{}", "語".repeat(84));
        let counted = connection.topology_channel().call(TopologyCall::CountQueue(&name)).await;
        if !rabbit.is_bundled() && matches!(counted, Err(BrokerError::Refused { code: 541, .. })) {
            // RabbitMQ 4 counts characters instead, fails to write its own frame, and ends the connection.
            return Ok(());
        }
        assert!(matches!(counted, Err(BrokerError::Refused { code: 404, .. })), "{counted:?}");
        let fetched = connection.channel().await?.get(&name).await;
        assert!(matches!(fetched, Err(BrokerError::Refused { code: 404, .. })), "{fetched:?}");
        until_every_channel_is_free(&connection).await;
    }
    Ok(())
}
