//! Every fault that the bundled broker offers.

use std::time::Duration;

use amqp_broker::{BrokerHandle, ConfirmMode, Keep, Stage};
use anyhow::{Context, Result};
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use crate::{
    ledger::Account,
    run::Run,
    script::{QUEUES, number_in, parking_queues},
};

/// A code that blames no call. A 4xx on a channel tells the client that the broker has refused what it was doing.
const INTERNAL_ERROR: u16 = 541;
const ACK_TIMED_OUT: u16 = 406;
/// What a wipe takes is excused, so there are few.
const FAULTS_PER_WIPE: usize = 100;
const PAST_SEND_DEADLINE: Duration = Duration::from_secs(32);
const PAST_CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    DropAll,
    DropOne,
    CloseAll,
    CloseOne,
    Mute,
    MuteThenDrop,
    MuteWhileReconnecting,
    Refuse,
    CloseAnyChannel,
    CloseConsumerChannel,
    ClosePublisherChannels,
    CancelConsumer,
    Alarm,
    AlarmThenDrop,
    NackSome,
    NackAll,
    Withhold,
    WithholdThenDrop,
    Reorder,
    Coalesce,
    ConfirmSingly,
    Restart,
    Wipe,
    MuteForGood,
    LongMuteHandshake,
    LongAlarm,
    LongWithhold,
}

use Fault::*;

#[rustfmt::skip]
const BRIEF: [Fault; 22] = [
    DropAll, DropOne, CloseAll, CloseOne, Mute, MuteThenDrop, MuteWhileReconnecting, Refuse,
    CloseAnyChannel, CloseConsumerChannel, ClosePublisherChannels, CancelConsumer, Alarm, AlarmThenDrop,
    NackSome, NackAll, Withhold, WithholdThenDrop, Reorder, Coalesce, ConfirmSingly, Restart,
];
/// These outlast a default time-out of the client's, so a run has one of each.
const LONG: [Fault; 4] = [MuteForGood, LongMuteHandshake, LongAlarm, LongWithhold];

/// The brief kinds equally often, in a seeded order.
pub(super) fn plan(count: usize, brief: bool, rng: &mut Rng) -> Vec<Fault> {
    let long = LONG.into_iter().filter(|_| !brief);
    let wipes = std::iter::repeat_n(Wipe, count.div_ceil(FAULTS_PER_WIPE));
    let mut plan: Vec<_> = long.chain(wipes).chain(BRIEF.into_iter().cycle()).take(count).collect();
    rng.shuffle(&mut plan);
    plan
}

impl Fault {
    pub(super) fn is_long(self) -> bool {
        LONG.contains(&self)
    }

    pub(super) async fn begin(self, broker: &BrokerHandle, run: &Run, rng: &mut Rng) -> Result<()> {
        let queue = QUEUES[rng.usize(..QUEUES.len())];
        let connection = rng.choice(broker.connections().await).map_or(0, |connection| connection.id);
        match self {
            DropAll => _ = broker.drop_connections().await,
            DropOne => _ = broker.drop_connection(connection).await,
            CloseAll => _ = broker.close_connections(320, "closed by an operator").await,
            CloseOne => _ = broker.close_connection(connection, INTERNAL_ERROR, "internal error").await,
            Mute | MuteThenDrop | MuteForGood => _ = broker.mute_connections().await,
            MuteWhileReconnecting | LongMuteHandshake => {
                let stages = [Stage::Accept, Stage::Login, Stage::Open, Stage::ChannelOpen, Stage::ChannelClose];
                broker.mute_at(stages[rng.usize(..if self.is_long() { 3 } else { stages.len() })]).await;
                broker.drop_connections().await;
            }
            Refuse => shut_out(broker).await,
            CloseAnyChannel => {
                if let Some(channel) = rng.choice(broker.channels().await) {
                    broker.close_channel(channel.connection, channel.number, INTERNAL_ERROR).await;
                }
            }
            CloseConsumerChannel => _ = broker.close_consumer_channels(queue, ACK_TIMED_OUT).await,
            ClosePublisherChannels => _ = broker.close_publisher_channels(INTERNAL_ERROR).await,
            CancelConsumer => _ = broker.cancel_consumers(queue).await,
            Alarm | AlarmThenDrop | LongAlarm => broker.set_alarm(true).await,
            NackSome => broker.nack_next(rng.usize(1..100)).await,
            NackAll => broker.set_confirm_mode(ConfirmMode::Nack).await,
            Withhold | WithholdThenDrop | LongWithhold => broker.set_confirm_mode(ConfirmMode::Withhold).await,
            Reorder => broker.set_confirm_mode(ConfirmMode::Reorder).await,
            Coalesce => broker.set_confirm_mode(ConfirmMode::Coalesce).await,
            ConfirmSingly => broker.set_confirm_mode(ConfirmMode::Single).await,
            Restart => broker.restart(Keep::Durable).await,
            Wipe => wipe(broker, run).await?,
        }
        Ok(())
    }

    pub(super) async fn last(self, broker: &BrokerHandle, rng: &mut Rng) -> Result<()> {
        match self {
            LongAlarm | LongWithhold => sleep(PAST_SEND_DEADLINE).await,
            LongMuteHandshake => sleep(PAST_CONNECT_TIMEOUT).await,
            MuteForGood => {
                let reconnected = broker.wait_until(|| async { broker.connections().await.iter().any(|it| !it.muted) });
                timeout(HEARTBEAT_PATIENCE, reconnected).await.context("the app stayed on its mute connections")??;
            }
            _ => sleep(Duration::from_millis(rng.u64(5..100))).await,
        }
        if matches!(self, MuteThenDrop | AlarmThenDrop | WithholdThenDrop) {
            broker.drop_connections().await;
        }
        Ok(())
    }
}

pub(super) async fn heal(broker: &BrokerHandle) {
    broker.set_alarm(false).await;
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    broker.unmute_connections().await;
    broker.accept_connections().await;
}

async fn shut_out(broker: &BrokerHandle) {
    broker.refuse_connections().await;
    broker.drop_connections().await;
}

/// Empties the broker, and enters in the ledger exactly what was in it. With the app shut out, messages move only
/// down the ladder, which is the order that the queues are read in.
async fn wipe(broker: &BrokerHandle, run: &Run) -> Result<()> {
    shut_out(broker).await;
    for queue in run.script.waiting_places() {
        mark_all(broker, run, &queue, |account| account.wiped = true).await?;
    }
    for queue in parking_queues() {
        mark_all(broker, run, &queue, |account| account.parked += 1).await?;
    }
    broker.restart(Keep::Nothing).await;
    Ok(())
}

async fn mark_all(broker: &BrokerHandle, run: &Run, queue: &str, mark: fn(&mut Account)) -> Result<()> {
    // A queue that is declared on demand may be missing.
    for queued in broker.peek(queue, usize::MAX).await.unwrap_or_default() {
        run.ledger.lock().amend(number_in(&queued.message.body)?, mark);
    }
    Ok(())
}
