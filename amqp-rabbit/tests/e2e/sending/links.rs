//! Sends over links that are far or narrow.

use amqp_rabbit::{PendingSend, SendBuilder, prelude::*, test::*};
use anyhow::Result;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::rig::*;

/// At this round trip, the sends of each test would miss their deadline if they cost one each.
pub(crate) const FAR: Duration = Duration::from_millis(50);
pub(crate) const FAST: u32 = u32::MAX;

/// Takes all at once, as a deep buffer does, and passes it on at this rate and delay.
async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    delay: Duration,
    bytes_per_second: u32,
) -> Result<()> {
    let (buffer, mut buffered) = mpsc::unbounded_channel();
    let take = async move {
        let mut piece = vec![0; 16 * 1024];
        let mut busy_until = Instant::now();
        while let Ok(count @ 1..) = from.read(&mut piece).await {
            busy_until = busy_until.max(Instant::now()) + Duration::from_secs(count as u64) / bytes_per_second;
            let _ = buffer.send((busy_until + delay, piece[..count].to_vec()));
        }
    };
    let pass_on = async {
        while let Some((arrival, piece)) = buffered.recv().await {
            sleep_until(arrival).await;
            to.write_all(&piece).await?;
        }
        anyhow::bail!("closed")
    };
    tokio::join!(take, pass_on).1
}

pub(crate) async fn link(rabbit: &Rabbit, round_trip: Duration, rate: u32) -> Result<Proxy> {
    Proxy::relaying(rabbit.config(), move |mut client, mut broker| async move {
        let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
        let up = carry(from_client, to_broker, round_trip / 2, rate);
        let down = carry(from_broker, to_client, round_trip / 2, rate);
        tokio::try_join!(up, down).map(drop)
    })
    .await
}

/// Unlike with `send_all`, all time-outs start at once.
pub(super) async fn enqueue_all(sends: impl Iterator<Item = SendBuilder>) -> Vec<PendingSend> {
    let mut pending = Vec::new();
    for send in sends {
        pending.push(send.enqueue().await);
    }
    pending
}

pub(super) async fn verdicts(pending: Vec<PendingSend>) -> Vec<&'static str> {
    futures::future::join_all(pending).await.iter().map(verdict).collect()
}

fn padded(number: usize, size: usize) -> String {
    format!("{number:0size$}")
}

#[rabbit_test]
async fn growing_bodies_do_not_cost_a_round_trip_each(rabbit: Rabbit) -> Result<()> {
    let (direct, far) = (connect(rabbit.config(), &["orders"]).await?, link(&rabbit, FAR, FAST).await?);
    let template = RabbitTemplate::connect(far.config().send_timeout(FAR * 300)).await?;
    let sends = (0..600).map(|n| template.convert_and_send("", "orders", &padded(n, 600 + n)));
    assert_eq!(verdicts(enqueue_all(sends).await).await, ["ok"; 600]);
    assert_eq!(numbers_in(&direct, "orders").await?, Vec::from_iter(0..600));
    Ok(())
}

#[rabbit_test]
async fn neither_do_new_or_missing_exchanges_and_the_order_holds(rabbit: Rabbit) -> Result<()> {
    let (direct, far) = (connect(rabbit.config(), &["orders"]).await?, link(&rabbit, FAR, FAST).await?);
    let exists = |number: &usize| number % 8 != 3;
    for name in (0..200).filter(exists).map(|number| format!("exchange-{number}")) {
        let binding = BindingBuilder::bind("orders").to(&name);
        direct.admin().declare(Topology::new().with(ExchangeBuilder::fanout(&name)).with(binding)).await?;
    }
    let template = RabbitTemplate::connect(far.config().send_timeout(FAR * 190)).await?;
    let sends = (0..200).map(|n| template.convert_and_send(format!("exchange-{n}"), "", &n));
    let expected = Vec::from_iter((0..200).map(|number| if exists(&number) { "ok" } else { "404" }));
    assert_eq!(verdicts(enqueue_all(sends).await).await, expected);
    assert_eq!(numbers_in(&direct, "orders").await?, Vec::from_iter((0..200).filter(exists)));
    Ok(())
}

#[rabbit_test]
async fn send_all_succeeds_whole_on_a_link_that_takes_longer_than_its_time_out(rabbit: Rabbit) -> Result<()> {
    let (direct, slow) = (connect(rabbit.config(), &["orders"]).await?, link(&rabbit, FAR / 5, 500_000).await?);
    let template = RabbitTemplate::connect(slow.config().send_timeout(Duration::from_secs(5))).await?;
    let sends = (0..60).map(|n| template.convert_and_send("", "orders", &padded(n, 50_000)));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    assert_eq!(numbers_in(&direct, "orders").await?, Vec::from_iter(0..60));
    Ok(())
}

#[rabbit_test]
async fn what_a_slow_link_cannot_carry_in_time_is_not_sent(rabbit: Rabbit) -> Result<()> {
    let (direct, slow) = (connect(rabbit.config(), &["orders"]).await?, link(&rabbit, FAR / 5, 500_000).await?);
    let template = RabbitTemplate::connect(slow.config().send_timeout(Duration::from_secs(6))).await?;
    let mut events = template.events();
    let sends = (0..200).map(|n| template.convert_and_send("", "orders", &padded(n, 50_000)).transient());
    let mut verdicts = verdicts(enqueue_all(sends).await).await;
    let confirmed = verdicts.iter().filter(|verdict| **verdict == "ok").count();
    verdicts.sort_unstable();
    verdicts.dedup();
    assert_eq!(verdicts, ["not sent", "ok"]);
    assert_eq!(depth(&direct, "orders").await as usize, confirmed);
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(())
}

#[rabbit_test]
async fn send_all_waits_out_an_outage_once_and_not_for_each_portion(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    proxy.shut();
    let template = RabbitTemplate::new(proxy.config().send_timeout(BRIEF * 5))?;
    let sends = (0..100).map(|_| template.send("", "orders", Message::new(vec![0; 100_000])));
    let outcomes = soon(template.send_all(sends)).await;
    assert_eq!(Vec::from_iter(outcomes.iter().map(verdict)), ["not sent"; 100]);
    Ok(())
}
