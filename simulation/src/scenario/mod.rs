//! Everything that a seed picks, as plain data. It is complete before the run starts.

mod delays;
mod dice;
mod setting;
mod steps;

use std::{fmt, time::Duration};

use amqp_broker::{Profile, QueueKind};

use self::dice::Dice;

pub(crate) struct Scenario {
    pub(crate) setting: Setting,
    pub(crate) queues: Vec<QueuePlan>,
    pub(crate) messages: Vec<MessagePlan>,
    pub(crate) steps: Vec<Step>,
}

impl Scenario {
    pub(crate) fn pick(seed: u64) -> Self {
        let dice = &mut Dice::new(seed);
        let setting = setting::pick_setting(dice);
        let queues = setting::pick_queues(dice, &setting);
        let mut scenario = Self { setting, queues, messages: Vec::new(), steps: Vec::new() };
        steps::pick_steps(dice, &mut scenario);
        delays::add_delays(dice, &mut scenario);
        scenario
    }

    pub(crate) fn message(&self, id: Id) -> &MessagePlan {
        &self.messages[id.0]
    }

    pub(crate) fn queue_of(&self, id: Id) -> &QueuePlan {
        &self.queues[self.message(id).queue]
    }

    pub(crate) fn has_action(&self, is_wanted: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|step| is_wanted(&step.action))
    }
}

/// The choices, one on each line. The story tells the steps as they are taken.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setting)?;
        for queue in &self.queues {
            writeln!(f, "{queue:?}")?;
        }
        for MessagePlan { id, queue, key, size, takes, behaviour, route, delay, .. } in &self.messages {
            let queue = self.queues[*queue].name;
            writeln!(
                f,
                "{id}: for {queue}, {route:?}, delay {delay:?}, key {key}, {size} bytes, takes {takes:?}, {behaviour:?}"
            )?;
        }
        Ok(())
    }
}

/// What a seed dwells on. Evenly mixed steps would seldom restart one app ten times with no fault in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Theme {
    /// Any call and any fault.
    Mixed,
    /// Graceful restarts and scaling, with no fault.
    Restarts,
    /// Listeners are paused, stopped, resized, removed and added in quick succession, with no fault.
    Controls,
    /// One message crashes whichever instance runs it.
    Poison,
    /// Jobs take minutes, and may outlast the consumer time-out.
    LongJobs,
    /// One key of an ordered listener is slow, and the others must run.
    SlowKey,
    /// Bad messages cannot be parked during an alarm, and the good ones must run.
    Alarm,
    /// Dead letters are listed and replayed many times.
    Looking,
    /// More is sent than the link can carry by the deadline.
    SlowLink,
    /// A queue holds more bytes than a listener may.
    HugeMessages,
}

/// The broker, the network, and what all instances have in common.
#[derive(Debug)]
pub(crate) struct Setting {
    pub(crate) theme: Theme,
    pub(crate) profiles: Vec<Profile>,
    pub(crate) default_queue_type: QueueKind,
    /// Set by a policy on every quorum queue, parking queues included.
    pub(crate) delivery_limit: Option<u32>,
    pub(crate) ladder_policy: LadderPolicy,
    pub(crate) consumer_timeout: Duration,
    pub(crate) round_trip: Duration,
    /// Zero is no limit.
    pub(crate) bytes_per_second: u64,
    pub(crate) heartbeat: Duration,
    pub(crate) instances: usize,
    pub(crate) rights: Rights,
    pub(crate) retries_sends: bool,
    pub(crate) serves_requests: bool,
    /// `None` is the default.
    pub(crate) shutdown_timeout: Option<Duration>,
    /// From the end of a process to the start of the next.
    pub(crate) restart_pause: Duration,
}

/// What an operator's policy sets on the levels and exits of the delay ladder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LadderPolicy {
    None,
    RejectPublish,
    DeadLetterKey,
    MessageTtl,
    DropHead,
    Expires,
}

impl LadderPolicy {
    /// Whether messages are early or lost under it while no sender runs.
    pub(crate) fn harms_fallback(self) -> bool {
        !matches!(self, Self::None | Self::RejectPublish)
    }
}

/// What the instances' user may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    All,
    NoConfigure,
    ReadOnly,
}

/// A work queue, and the listener that each instance has on it.
#[derive(Debug)]
pub(crate) struct QueuePlan {
    pub(crate) name: &'static str,
    pub(crate) kind: QueueKind,
    /// Otherwise it gets its kind from the default queue type.
    pub(crate) names_its_kind: bool,
    /// Otherwise the instances know only its name.
    pub(crate) is_declared_by_app: bool,
    /// Set by an argument.
    pub(crate) delivery_limit: Option<u32>,
    pub(crate) dead_letter_exchange: DeadLetterExchange,
    pub(crate) has_single_active_consumer: bool,
    pub(crate) style: Style,
    pub(crate) concurrency: u16,
    /// `None` is the default.
    pub(crate) prefetch: Option<u16>,
    pub(crate) retries_later: bool,
}

impl QueuePlan {
    pub(crate) fn parking_queue(&self) -> String {
        format!("{}.dlq", self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeadLetterExchange {
    None,
    ByArgument,
    ByPolicy,
}

/// The shape of a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    OrderedByKey,
    Batch,
    Replying,
    ManualAck,
}

/// A message's place in the scenario. As text, such as `m12`, it is also its `message_id`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) usize);

impl Id {
    /// Reads the id that `text` starts with.
    pub(crate) fn read(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"m")?.split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok().map(Self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "m{}", self.0)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) struct MessagePlan {
    pub(crate) id: Id,
    /// The id under which the broker knows it: its own, or that of the first part of its [`Manner::Packed`] send.
    pub(crate) carrier: Id,
    pub(crate) queue: usize,
    pub(crate) route: Route,
    pub(crate) delay: Option<Duration>,
    pub(crate) key: u8,
    pub(crate) size: usize,
    /// How long each run of its handler takes.
    pub(crate) takes: Duration,
    pub(crate) behaviour: Behaviour,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Routable,
    UnboundKey,
    MissingExchange,
}

/// What a message makes its handler do. Unless it always fails, it succeeds in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Behaviour {
    Succeeds,
    FailsTimes(usize),
    AlwaysFails,
    IsFatal,
    Panics,
    IsUndecodable,
    /// It asks to be requeued until this long after its first run began.
    RequeuesFor(Duration),
    CrashesTimes(usize),
    AlwaysCrashes,
}

/// A step does not wait for the one before it to end.
pub(crate) struct Step {
    pub(crate) pause_before: Duration,
    pub(crate) action: Action,
    pub(crate) cancel: Option<Cancel>,
}

/// When the future of a call is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cancel {
    /// It has been woken for this poll, so what it waited for may have happened.
    BeforePoll(u32),
    AfterPoll(u32),
    After(Duration),
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Instance(usize, InstanceAction),
    Listener {
        instance: usize,
        queue: usize,
        call: ListenerCall,
    },
    /// By this instance if it is up, or else by the client.
    Send {
        instance: Option<usize>,
        manner: Manner,
        messages: Vec<Id>,
    },
    Client(ClientCall),
    Fault {
        fault: Fault,
        lasts: Duration,
    },
    /// Something else is stuck, and these must be handled all the same.
    ExpectHandled(Vec<Id>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstanceAction {
    Start,
    ShutDown,
    Restart,
    Kill,
    LoseMachine,
    /// Adds a listener on a queue of no interest, and adds it again if that was cancelled.
    AddSpareListener,
    AwaitIdle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListenerCall {
    Start,
    Stop,
    Pause,
    Resume,
    Resize(u16),
    Remove,
    Add,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    OneByOne,
    SendAll,
    Enqueued,
    /// As one message in Spring's batch format.
    Packed,
    Committed,
    RolledBack,
    /// Put in the queue with no client.
    ByOperator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientCall {
    List { queue: usize },
    Replay { queue: usize },
    Request,
    Flush,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Of the open connections, the one at this place, counted round.
    DropConnection(usize),
    CloseConnections,
    MuteConnection(usize),
    /// Connections are cut, and new ones refused.
    Outage,
    RestartBroker,
    CloseConsumerChannels {
        queue: usize,
    },
    ClosePublisherChannels,
    CancelConsumers {
        queue: usize,
    },
    MemoryAlarm,
    Confirms(amqp_broker::ConfirmMode),
    /// Sends and replies also go to a queue that is full, so they arrive and are nacked.
    FullNeighbour,
    /// A quorum work queue takes no more messages, and so no copies.
    FullQueue {
        queue: usize,
    },
}
