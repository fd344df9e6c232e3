//! Lets the work finish once the faults have stopped, and checks what has to hold by then.

use std::time::Duration;

use amqp_rabbit::ListenerState;
use tokio::time::sleep;

use super::{LADDER, World};
use crate::{
    Check,
    checks::held_by,
    scenario::{Id, ListenerCall, Rights},
    story::tell,
};

/// How long nothing may happen before the simulation stops waiting. The longest pause of the client's is 30 s.
const LONGEST_STANDSTILL: Duration = Duration::from_mins(2);
/// Later runs of one message are a loop, and no progress.
const RUNS_THAT_ARE_PROGRESS: usize = 30;
/// How long the broker takes to offer a refused dead letter again.
const DEAD_LETTER_RETRY: Duration = Duration::from_mins(3);
const FIRST_LOOK: Duration = Duration::from_millis(500);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(10);

/// What is still wrong, if anything.
type Finding = Result<(), String>;

impl World {
    /// It stops at the first check that fails, since the later ones would fail for the same reason.
    pub(super) async fn settle(&self) -> Option<()> {
        tell!("the faults and calls are over");
        self.instances[0].is_wanted.send_replace(true);
        self.eventually(Check::Stuck, async || self.instances_are_as_wanted()).await?;
        self.eventually(Check::ConsumerCount, async || self.consumers_match_listeners().await).await?;

        tell!("every listener is started");
        self.start_all_listeners().await;
        self.eventually(Check::Stuck, async || self.work_is_done().await).await?;
        self.eventually(Check::ConsumerCount, async || self.consumers_match_listeners().await).await?;

        if self.scenario.setting.rights == Rights::ReadOnly {
            return self.eventually(Check::FalseHealth, async || self.missing_right_is_reported().await).await;
        }
        self.eventually(Check::FalseHealth, async || self.all_are_ready()).await?;
        if self.scenario.setting.serves_requests {
            let is_answered = async || self.request(None).await.then_some(()).ok_or("requests get no reply".into());
            self.eventually(Check::Stuck, is_answered).await?;
        }
        Some(())
    }

    /// Looks again and again, for as long as the handlers get anywhere. `None` if the check fails.
    async fn eventually(&self, check: Check, look: impl AsyncFn() -> Finding) -> Option<()> {
        let began = self.now();
        let mut pause = FIRST_LOOK;
        loop {
            sleep(pause).await;
            let Err(finding) = look().await else { return Some(()) };
            let standing_since = self.last_progress().max(began);
            let mut ledger = self.ledger();
            if ledger.now().saturating_sub(standing_since) > LONGEST_STANDSTILL {
                ledger.fail(check, finding);
                return None;
            }
            pause = LONGEST_BETWEEN_LOOKS.min(pause * 2);
        }
    }

    fn last_progress(&self) -> Duration {
        let ledger = self.ledger();
        let runs = ledger.entries().iter().flat_map(|entry| entry.runs.iter().take(RUNS_THAT_ARE_PROGRESS));
        let run_ends = runs.map(|run| run.ended.map_or(run.began.at + run.takes, |(end, _)| end.at));
        let disruption_ends = ledger.disruptions.iter().map(|span| *span.end());
        let delays = self.scenario.messages.iter().filter_map(|message| {
            let send = ledger.entry(message.id).send.as_ref()?;
            Some(*send.span.end() + message.delay?)
        });
        run_ends.chain(disruption_ends).chain(delays).max().unwrap_or_default()
    }

    fn instances_are_as_wanted(&self) -> Finding {
        match self.instances.iter().position(|instance| !instance.is_as_wanted()) {
            Some(number) => Err(format!("instance {number} neither starts nor ends")),
            None => Ok(()),
        }
    }

    async fn start_all_listeners(&self) {
        for instance in 0..self.instances.len() {
            for queue in 0..self.scenario.queues.len() {
                self.start_listener(instance, queue).await;
            }
        }
    }

    /// A start may fail while the client recovers from the last fault.
    async fn start_listener(&self, instance: usize, queue: usize) {
        for _ in 0..10 {
            // A process that starts later starts all its listeners.
            let Some((_, app)) = self.instances[instance].app() else { return };
            let state = app.listener(self.scenario.queues[queue].name).map(|listener| listener.health().state);
            let call = match state {
                None => ListenerCall::Add,
                Some(ListenerState::Paused | ListenerState::Stopped) => ListenerCall::Start,
                Some(_) => return,
            };
            self.call_listener(instance, queue, call, None).await;
        }
    }

    /// Each subscription that says it consumes has one consumer at the broker, and one that is paused has none.
    async fn consumers_match_listeners(&self) -> Finding {
        let connections = self.broker.connections().await;
        let consumers = self.broker.consumers().await;
        for (process, app) in self.instances.iter().filter_map(|instance| instance.app()) {
            let own_connections = connections.iter().filter(|connection| process.owns(connection.name.as_deref()));
            let own_ids: Vec<_> = own_connections.map(|connection| connection.id).collect();
            let listeners = app.health().listeners;
            for queue in &self.scenario.queues {
                let own = consumers.iter().filter(|it| it.queue == queue.name && own_ids.contains(&it.connection));
                let count = own.count();
                let state = listeners.iter().find(|listener| listener.id == queue.name).map(|listener| listener.state);
                let expected = match state {
                    Some(ListenerState::Consuming) => 1..=1,
                    None | Some(ListenerState::Paused | ListenerState::Stopped) => 0..=0,
                    Some(_) => 0..=1,
                };
                if !expected.contains(&count) {
                    let (process, queue) = (&process.name, queue.name);
                    return Err(format!("{process} has {count} consumers of {queue}, and its listener is {state:?}"));
                }
            }
        }
        Ok(())
    }

    async fn work_is_done(&self) -> Finding {
        self.instances_are_as_wanted()?;
        self.ladder_is_empty().await?;
        for queue in &self.scenario.queues {
            if self.broker.queue(&queue.parking_queue()).await.is_some_and(|parking| parking.unacked > 0) {
                return Err(format!("a look still holds a dead letter of {}", queue.name));
            }
            if self.messages_in(queue.name).await == 0 {
                continue;
            }
            let mut left = held_by(queue.name, &self.broker.events().await);
            // With no right to park it, a message that has failed may stay for good.
            let setting = &self.scenario.setting;
            if setting.rights == Rights::ReadOnly {
                left.retain(|&id| !self.ledger().has_failed(self.scenario.message(id), setting));
                if left.is_empty() {
                    continue;
                }
            }
            return Err(format!("{} still holds {left:?}", queue.name));
        }
        Ok(())
    }

    async fn ladder_is_empty(&self) -> Finding {
        let is_waiting_place = |name: &str| {
            name.strip_prefix(LADDER).is_some_and(|part| part.starts_with("level.") || part.starts_with("exit."))
        };
        for queue in self.broker.queues().await {
            if queue.kept_dead_letters > 0 {
                sleep(DEAD_LETTER_RETRY).await;
            }
            let held =
                self.broker.queue(&queue.spec.name).await.map_or(0, |it| it.ready + it.unacked + it.kept_dead_letters);
            if held > 0 && is_waiting_place(&queue.spec.name) {
                return Err(format!("{} still holds {held}", queue.spec.name));
            }
        }
        Ok(())
    }

    async fn messages_in(&self, queue: &str) -> usize {
        self.broker.queue(queue).await.map_or(0, |queue| queue.ready + queue.unacked)
    }

    fn all_are_ready(&self) -> Finding {
        for (process, app) in self.instances.iter().filter_map(|instance| instance.app()) {
            let health = app.health();
            if !health.ready {
                return Err(format!("{} has no fault, and is not ready: {:?}", process.name, health.reason));
            }
        }
        Ok(())
    }

    /// An app that can neither park nor reply has to say so.
    async fn missing_right_is_reported(&self) -> Finding {
        let mut apps = self.instances.iter().filter_map(|instance| instance.app());
        if apps.any(|(_, app)| !app.health().ready && app.health().reason.is_some()) {
            return Ok(());
        }
        if self.scenario.setting.serves_requests {
            self.request(None).await;
            return Err("no instance may reply, and all are ready".into());
        }
        for queue in &self.scenario.queues {
            if self.messages_in(queue.name).await > 0 {
                return Err(format!("a message of {} cannot be parked, and all instances are ready", queue.name));
            }
        }
        Ok(())
    }

    pub(super) async fn expect_handled(&self, messages: &[Id]) {
        /// With the pause before this step, it is still less than the deadline of a copy's send.
        const LIMIT: Duration = Duration::from_secs(15);
        let waiting = || -> Vec<_> {
            let ledger = self.ledger();
            messages.iter().copied().filter(|&id| !ledger.entry(id).is_handled()).collect()
        };
        for _ in 0..LIMIT.as_secs() {
            if waiting().is_empty() {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
        let detail = format!("{:?} have waited for {LIMIT:?} behind something that is stuck", waiting());
        self.ledger().fail(Check::HeldUp, detail);
    }
}
