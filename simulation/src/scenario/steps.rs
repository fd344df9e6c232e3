//! Picks the messages, and the sequence of calls and faults.

use std::time::Duration;

use amqp_broker::{ConfirmMode, QueueKind};

use super::{
    Action, Behaviour, Cancel, ClientCall, Dice, Fault, Id, InstanceAction, ListenerCall, Manner, MessagePlan, Rights,
    Route, Scenario, Step, Theme,
};

/// Long enough for a few sends to be confirmed, or an app to start, on the slowest link.
const A_WHILE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Kind {
    Send,
    Lifecycle,
    Control,
    Look,
    OtherCall,
    Fault,
}

struct Picker<'a> {
    dice: &'a mut Dice,
    scenario: &'a mut Scenario,
    /// The longest run of an ordinary message.
    slowest_job: Duration,
    /// The share of messages that do not simply succeed, in percent.
    troubled_share: u32,
}

pub(super) fn pick_steps(dice: &mut Dice, scenario: &mut Scenario) {
    let slowest_job = Duration::from_millis(dice.one_of(&[2, 30, 300, 300, 4000]));
    let troubled_share = dice.one_of(&[0, 10, 25]);
    let theme = scenario.setting.theme;
    let mut picker = Picker { dice, scenario, slowest_job, troubled_share };
    match theme {
        Theme::Mixed => picker.mixed(),
        Theme::Restarts => picker.restarts(),
        Theme::Controls => picker.controls(),
        Theme::Poison => picker.poison(),
        Theme::LongJobs => picker.long_jobs(),
        Theme::SlowKey => picker.slow_key(),
        Theme::Alarm => picker.alarm(),
        Theme::Looking => picker.looking(),
        Theme::SlowLink => picker.slow_link(),
        Theme::HugeMessages => picker.huge_messages(),
    }
}

/// The themes.
impl Picker<'_> {
    fn mixed(&mut self) {
        self.backlog(15);
        self.start_instances();
        let kinds = [
            (4, Kind::Send),
            (2, Kind::Lifecycle),
            (4, Kind::Control),
            (1, Kind::Look),
            (2, Kind::OtherCall),
            (4, Kind::Fault),
        ];
        self.random_steps(25, Duration::from_secs(20), &kinds);
    }

    fn restarts(&mut self) {
        let backlog = self.backlog(30);
        // A job that a shutdown interrupts has to come back ahead of those that waited behind it.
        if let Some(timeout) = self.scenario.setting.shutdown_timeout {
            for id in backlog.iter().skip(4).step_by(5) {
                self.scenario.messages[id.0].takes = timeout * 3;
            }
        }
        self.start_instances();
        self.random_steps(20, Duration::from_secs(8), &[(5, Kind::Lifecycle), (1, Kind::Send)]);
    }

    fn controls(&mut self) {
        self.backlog(30);
        self.start_instances();
        let longest_pause = self.scenario.setting.round_trip * 20;
        self.random_steps(40, longest_pause, &[(10, Kind::Control), (1, Kind::Send), (1, Kind::OtherCall)]);
    }

    fn poison(&mut self) {
        let backlog = self.backlog(25);
        let poison = self.dice.one_of(&backlog);
        // A classic queue does not count deliveries, so nothing could end the crashes there.
        let can_be_parked = self.scenario.queue_of(poison).kind == QueueKind::Quorum;
        self.scenario.messages[poison.0].behaviour = match can_be_parked && self.dice.percent(80) {
            true => Behaviour::AlwaysCrashes,
            false => Behaviour::CrashesTimes(self.dice.number(1..=4)),
        };
        self.start_instances();
        let kinds = [(3, Kind::Send), (2, Kind::Lifecycle), (2, Kind::Control), (1, Kind::Fault)];
        self.random_steps(6, Duration::from_secs(20), &kinds);
    }

    fn long_jobs(&mut self) {
        self.troubled_share = 0;
        for id in self.backlog(10) {
            let seconds = self.dice.weighted(&[(3, 1), (3, 40), (3, 240), (1, 600)]);
            self.scenario.messages[id.0].takes = Duration::from_secs(seconds);
        }
        self.start(0);
        for _ in 0..self.dice.number(0..=10) {
            let pause = Duration::from_secs(self.dice.number(1..=60) as u64);
            let kind = self.dice.weighted(&[(5, Kind::Lifecycle), (4, Kind::Control), (1, Kind::Fault)]);
            self.random_step(pause, kind);
        }
    }

    fn slow_key(&mut self) {
        self.troubled_share = 0;
        self.slowest_job = Duration::from_millis(100);
        let behind_slow_job = self.backlog(30);
        for id in &behind_slow_job {
            self.scenario.messages[id.0].key = u8::MAX;
        }
        self.scenario.messages[0].takes = Duration::from_mins(4);
        self.start(0);

        let others = self.messages(6, Manner::SendAll);
        let pause = Duration::from_secs(self.dice.number(0..=60) as u64);
        self.step(pause, Action::Send { instance: None, manner: Manner::SendAll, messages: others.clone() });
        self.step(A_WHILE, Action::ExpectHandled(others));
    }

    fn alarm(&mut self) {
        self.troubled_share = 0;
        self.slowest_job = Duration::from_millis(100);
        let mut good = self.backlog(25);
        let bad_count = self.dice.number(1..=3).min(good.len());
        for bad in good.drain(..bad_count) {
            self.scenario.messages[bad.0].behaviour = self.dice.one_of(&[Behaviour::IsUndecodable, Behaviour::IsFatal]);
        }
        self.step(A_WHILE, Action::Fault { fault: Fault::MemoryAlarm, lasts: Duration::from_mins(2) });
        self.start_instances();
        self.step(A_WHILE, Action::ExpectHandled(good));
    }

    fn looking(&mut self) {
        self.troubled_share = 70;
        self.backlog(10);
        self.start_instances();
        self.random_step(A_WHILE, Kind::Look);
        self.random_steps(30, Duration::from_secs(8), &[(30, Kind::Look), (1, Kind::Fault)]);
    }

    fn slow_link(&mut self) {
        self.start_instances();
        let count = self.dice.number(20..=45);
        let messages = self.messages(count, Manner::SendAll);
        for id in &messages {
            // A send that is larger than any before is the publisher's slow case.
            self.scenario.messages[id.0].size = 100_000 + id.0;
        }
        self.step(A_WHILE, Action::Send { instance: None, manner: Manner::SendAll, messages });
        self.random_steps(5, Duration::from_secs(20), &[(2, Kind::Control), (1, Kind::OtherCall)]);
    }

    fn huge_messages(&mut self) {
        self.troubled_share = 0;
        let messages = self.messages(24, Manner::ByOperator);
        for id in &messages {
            self.scenario.messages[id.0].size = 15 << 20;
        }
        self.step(Duration::ZERO, Action::Send { instance: None, manner: Manner::ByOperator, messages });
        self.start(0);
    }
}

/// Steps.
impl Picker<'_> {
    fn step(&mut self, pause_before: Duration, action: Action) {
        self.scenario.steps.push(Step { pause_before, action, cancel: None });
    }

    fn start(&mut self, instance: usize) {
        let pause = self.dice.time_up_to(Duration::from_secs(1));
        self.step(pause, Action::Instance(instance, InstanceAction::Start));
    }

    fn start_instances(&mut self) {
        for instance in 0..self.scenario.setting.instances {
            self.start(instance);
        }
    }

    /// Sends from half of `most` messages to all of them.
    fn backlog(&mut self, most: usize) -> Vec<Id> {
        let count = self.dice.number(most / 2..=most);
        let messages = self.messages(count, Manner::SendAll);
        self.step(Duration::ZERO, Action::Send { instance: None, manner: Manner::SendAll, messages: messages.clone() });
        messages
    }

    fn random_steps(&mut self, most: usize, longest_pause: Duration, kinds: &[(usize, Kind)]) {
        for _ in 0..self.dice.number(most / 4..=most) {
            // Of two pauses the longer, so that most calls find the last one done.
            let pause = self.dice.time_up_to(longest_pause).max(self.dice.time_up_to(longest_pause));
            let kind = self.dice.weighted(kinds);
            self.random_step(pause, kind);
            if self.dice.percent(30) {
                self.race_last_step();
            }
        }
    }

    /// Adds a step that meets the last one while that still waits for the broker. Chance alone seldom does.
    fn race_last_step(&mut self) {
        let may_have_faults = self.scenario.setting.theme == Theme::Mixed;
        let action = match self.scenario.steps.last().map(|step| &step.action) {
            Some(&Action::Listener { instance, queue, call }) => {
                let call = match call {
                    ListenerCall::Pause | ListenerCall::Stop => ListenerCall::Resume,
                    _ => self.dice.one_of(&[ListenerCall::Pause, ListenerCall::Stop]),
                };
                Action::Listener { instance, queue, call }
            }
            Some(&Action::Instance(instance, InstanceAction::Restart)) => self.send(instance),
            Some(Action::Send { .. }) if may_have_faults => self.fault(0, 0),
            _ => return,
        };
        let round_trip = self.scenario.setting.round_trip.as_millis() as usize;
        let pause = Duration::from_millis(self.dice.number(0..=round_trip * 4) as u64);
        self.step(pause, action);
    }

    fn random_step(&mut self, pause_before: Duration, kind: Kind) {
        let instance = self.dice.below(self.scenario.setting.instances);
        let queue = self.dice.below(self.scenario.queues.len());
        let action = match kind {
            Kind::Send => self.send(instance),
            Kind::Lifecycle => {
                let choices = [(6, InstanceAction::Restart), (1, InstanceAction::ShutDown), (2, InstanceAction::Start)];
                Action::Instance(instance, self.dice.weighted(&choices))
            }
            Kind::Control => Action::Listener { instance, queue, call: self.listener_call() },
            Kind::Look if self.dice.percent(85) => Action::Client(ClientCall::List { queue }),
            Kind::Look => Action::Client(ClientCall::Replay { queue }),
            Kind::OtherCall => self.other_call(instance),
            Kind::Fault => self.fault(instance, queue),
        };
        // The checks go easy around a cancelled start or shutdown, so those have to be rare.
        let cancel_chance = if matches!(kind, Kind::Lifecycle) { 5 } else { 25 };
        let cancel = self.dice.percent(cancel_chance).then(|| self.cancel());
        self.scenario.steps.push(Step { pause_before, action, cancel });
    }

    fn cancel(&mut self) -> Cancel {
        let most_polls = self.dice.one_of(&[3, 12]);
        let poll = self.dice.number(1..=most_polls) as u32;
        let wait = self.dice.time_up_to(self.scenario.setting.round_trip * 20);
        self.dice.one_of(&[Cancel::AfterPoll(poll), Cancel::BeforePoll(poll + 1), Cancel::After(wait)])
    }

    fn listener_call(&mut self) -> ListenerCall {
        let concurrency = self.dice.one_of(&[1, 2, 3, 8]);
        self.dice.weighted(&[
            (5, ListenerCall::Pause),
            (6, ListenerCall::Resume),
            (2, ListenerCall::Stop),
            (3, ListenerCall::Start),
            (2, ListenerCall::Resize(concurrency)),
            (1, ListenerCall::Remove),
            (2, ListenerCall::Add),
        ])
    }

    fn other_call(&mut self, instance: usize) -> Action {
        match self.dice.below(4) {
            _ if self.scenario.setting.serves_requests && self.dice.percent(70) => Action::Client(ClientCall::Request),
            0 => Action::Client(ClientCall::Flush),
            1 => Action::Instance(instance, InstanceAction::AwaitIdle),
            _ => Action::Instance(instance, InstanceAction::AddSpareListener),
        }
    }

    fn fault(&mut self, instance: usize, queue: usize) -> Action {
        if self.dice.percent(15) {
            let death = self.dice.weighted(&[(3, InstanceAction::Kill), (1, InstanceAction::LoseMachine)]);
            return Action::Instance(instance, death);
        }
        let connection = self.dice.below(100);
        let modes = [ConfirmMode::Nack, ConfirmMode::Withhold, ConfirmMode::Reorder, ConfirmMode::Coalesce];
        let mode = self.dice.one_of(&modes);
        // A lower limit would make a classic queue drop what it holds.
        let is_quorum = self.scenario.queues[queue].kind == QueueKind::Quorum;
        let fault = self.dice.weighted(&[
            (4, Fault::DropConnection(connection)),
            (1, Fault::CloseConnections),
            (1, Fault::MuteConnection(connection)),
            (2, Fault::Outage),
            (1, Fault::RestartBroker),
            (2, Fault::CloseConsumerChannels { queue }),
            (1, Fault::ClosePublisherChannels),
            (2, Fault::CancelConsumers { queue }),
            (2, Fault::MemoryAlarm),
            (3, Fault::Confirms(mode)),
            (2, Fault::FullNeighbour),
            (usize::from(is_quorum), Fault::FullQueue { queue }),
        ]);
        let lasts = match fault {
            Fault::MuteConnection(_)
            | Fault::Outage
            | Fault::MemoryAlarm
            | Fault::Confirms(_)
            | Fault::FullNeighbour
            | Fault::FullQueue { .. } => {
                Duration::from_millis(self.dice.one_of(&[30, 500, 3000, 3000, 12_000, 40_000]))
            }
            _ => Duration::ZERO,
        };
        Action::Fault { fault, lasts }
    }
}

/// Messages.
impl Picker<'_> {
    fn send(&mut self, instance: usize) -> Action {
        let manner = self.dice.weighted(&[
            (3, Manner::OneByOne),
            (3, Manner::SendAll),
            (2, Manner::Enqueued),
            (1, Manner::Packed),
            (2, Manner::Committed),
            (1, Manner::RolledBack),
        ]);
        let count = self.dice.number(1..=6);
        let messages = self.messages(count, manner);
        if matches!(manner, Manner::OneByOne | Manner::SendAll | Manner::Enqueued) && self.dice.percent(25) {
            let misdirected = self.dice.one_of(&messages);
            self.scenario.messages[misdirected.0].route =
                self.dice.one_of(&[Route::UnboundKey, Route::MissingExchange]);
        }
        let is_from_instance = self.scenario.setting.rights != Rights::ReadOnly && self.dice.percent(50);
        Action::Send { instance: is_from_instance.then_some(instance), manner, messages }
    }

    fn messages(&mut self, count: usize, manner: Manner) -> Vec<Id> {
        let first = Id(self.scenario.messages.len());
        let ids: Vec<_> = (first.0..first.0 + count).map(Id).collect();
        for &id in &ids {
            let mut message = self.message(id);
            if manner == Manner::Packed {
                message.carrier = first;
                message.queue = 0;
                message.behaviour = Behaviour::Succeeds;
            }
            self.scenario.messages.push(message);
        }
        ids
    }

    fn message(&mut self, id: Id) -> MessagePlan {
        let times = self.dice.number(1..=4);
        let trouble = self.dice.weighted(&[
            (3, Behaviour::FailsTimes(times)),
            (2, Behaviour::AlwaysFails),
            (2, Behaviour::IsFatal),
            (1, Behaviour::Panics),
            (2, Behaviour::IsUndecodable),
            (1, Behaviour::RequeuesFor(Duration::from_secs(3))),
        ]);
        MessagePlan {
            id,
            carrier: id,
            queue: self.dice.below(self.scenario.queues.len()),
            route: Route::Routable,
            delay: None,
            key: self.dice.below(4) as u8,
            size: self.dice.weighted(&[(300, 20), (20, 700), (10, 6000), (1, 140_000)]),
            takes: self.dice.time_up_to(self.slowest_job).max(self.dice.time_up_to(self.slowest_job)),
            behaviour: if self.dice.percent(self.troubled_share) { trouble } else { Behaviour::Succeeds },
        }
    }
}
