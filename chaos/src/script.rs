//! What each numbered message is meant to do. It follows from the seed, so all processes agree on it.

use std::ops::Range;

use amqp_rabbit::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) const EXCHANGE: &str = "chaos";
/// Concurrency 1.
pub(crate) const ORDERED: &str = "chaos.ordered";
/// Concurrency 8, with a dead-letter exchange.
pub(crate) const CONCURRENT: &str = "chaos.concurrent";
/// Concurrency 4, with manual acks.
pub(crate) const MANUAL: &str = "chaos.manual";
pub(crate) const QUEUES: [&str; 3] = [ORDERED, CONCURRENT, MANUAL];
pub(crate) const REPLIES: &str = "chaos.replies";
pub(crate) const LISTENED_TO: [&str; 4] = [ORDERED, CONCURRENT, MANUAL, REPLIES];

#[derive(Serialize, Deserialize)]
pub(crate) struct Numbered {
    pub(crate) number: usize,
    pub(crate) filler: String,
}

/// Reads the number even of a message that the handlers cannot decode.
#[derive(Serialize, Deserialize)]
pub(crate) struct NumberOnly {
    pub(crate) number: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Script {
    pub(crate) seed: u64,
    /// The ports of the broker's nodes on 127.0.0.1.
    pub(crate) ports: Vec<u16>,
    /// The ports that the app dials, which may be those of relays.
    pub(crate) app_ports: Vec<u16>,
    /// The app's user and password, if it is not the administrator.
    pub(crate) login: Option<(String, String)>,
    pub(crate) queue_types: QueueTypes,
    pub(crate) cast: Cast,
    pub(crate) ack_none: bool,
    pub(crate) delay_ms: Range<u64>,
    /// A handler takes this long times its listener's concurrency, so that all listeners are equally quick.
    pub(crate) pace: Duration,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum QueueTypes {
    /// [`ORDERED`] is a classic queue, and the others are quorum queues.
    Mixed,
    Quorum,
    /// They are declared with no type, on a broker whose default is quorum.
    Untyped,
}

/// Which roles the messages get.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cast {
    Mixed,
    AllPlain,
    AllDelayed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// Larger than a frame.
    Large,
    /// Its send has a deadline that many faults outlast.
    Hurried,
    Delayed(Duration),
    Unroutable,
    ToMissingExchange,
    Slow,
    /// Its handler answers it.
    Request,
    FailsOnce,
    PanicsOnce,
    RequeuesOnce,
    /// With manual acks, its first token is dropped unused.
    ForgetsOnce,
    /// It fails every attempt in the process, and succeeds through the broker.
    SucceedsLater,
    AsksForRetryAfter,
    AlwaysFails,
    Fatal,
    Undecodable,
}

impl Role {
    pub(crate) fn has_route(self) -> bool {
        !matches!(self, Self::Unroutable | Self::ToMissingExchange)
    }

    pub(crate) fn ends_parked(self) -> bool {
        matches!(self, Self::AlwaysFails | Self::Fatal | Self::Undecodable)
    }

    pub(crate) fn filler_size(self) -> usize {
        if self == Self::Large { 140_000 } else { 100 }
    }
}

impl Script {
    pub(crate) fn new(seed: u64, ports: &[u16]) -> Self {
        Self {
            seed,
            ports: ports.into(),
            app_ports: ports.into(),
            login: None,
            queue_types: QueueTypes::Mixed,
            cast: Cast::Mixed,
            ack_none: false,
            delay_ms: 10..3_000,
            pace: Duration::ZERO,
        }
    }

    pub(crate) fn role(&self, number: usize) -> Role {
        let mut rng = fastrand::Rng::with_seed(self.seed.rotate_left(32) ^ number as u64);
        let delayed = Role::Delayed(Duration::from_millis(rng.u64(self.delay_ms.clone())));
        match rng.u32(..10_000) {
            _ if self.cast == Cast::AllPlain => Role::Plain,
            _ if self.cast == Cast::AllDelayed => delayed,
            0..200 => delayed,
            200..300 => Role::Slow,
            300..400 => Role::FailsOnce,
            400..430 => Role::PanicsOnce,
            430..460 => Role::RequeuesOnce,
            460..490 => Role::ForgetsOnce,
            490..510 => Role::SucceedsLater,
            510..530 => Role::AsksForRetryAfter,
            530..540 => Role::AlwaysFails,
            540..550 => Role::Fatal,
            550..560 => Role::Undecodable,
            560..580 => Role::Unroutable,
            580..585 => Role::ToMissingExchange,
            585..605 => Role::Hurried,
            605..608 => Role::Large,
            // A handler that acks by hand has acked before its reply is sent.
            608..908 if queue_of(number) != MANUAL => Role::Request,
            _ => Role::Plain,
        }
    }

    pub(crate) fn app_config(&self) -> RabbitConfig {
        let config = loopback(&self.app_ports);
        match &self.login {
            Some((user, password)) => config.credentials(user, password),
            None => config,
        }
    }

    pub(crate) fn is_quorum(&self, queue: &str) -> bool {
        self.queue_types != QueueTypes::Mixed || queue != ORDERED
    }

    pub(crate) fn topology(&self) -> Topology {
        let mut topology = Topology::new().with(ExchangeBuilder::topic(EXCHANGE));
        for name in LISTENED_TO {
            let mut queue = QueueBuilder::durable(name);
            if self.is_quorum(name) && self.queue_types != QueueTypes::Untyped {
                queue = queue.quorum();
            }
            topology.merge(if name == CONCURRENT { queue.with_dead_letter_queue() } else { queue.into() });
            topology.merge(BindingBuilder::bind(name).to(EXCHANGE).with(name).into());
        }
        topology
    }

    /// The levels of the delay ladder that this script can reach, from the top down.
    pub(crate) fn ladder(&self) -> impl Iterator<Item = String> + use<> {
        (0..=self.delay_ms.end.div_ceil(10).ilog2()).rev().map(|level| format!("amqp-rabbit.delay.level.{level:02}"))
    }

    /// Every queue that holds unfinished messages, in the order that a message passes them.
    pub(crate) fn waiting_places(&self) -> impl Iterator<Item = String> + use<> {
        let user = self.login.as_ref().map_or("guest", |(user, _)| user);
        let exit = format!("amqp-rabbit.delay.exit.{user}");
        self.ladder().chain([exit]).chain(LISTENED_TO.map(String::from))
    }
}

/// The default settings, for nodes on this machine.
pub(crate) fn loopback(ports: &[u16]) -> RabbitConfig {
    RabbitConfig::default().addresses(ports.iter().map(|&port| ("127.0.0.1", port)))
}

pub(crate) fn queue_of(number: usize) -> &'static str {
    QUEUES[number % QUEUES.len()]
}

pub(crate) fn id_of(number: usize) -> String {
    format!("chaos-{number}")
}

pub(crate) fn parking_queues() -> [String; 3] {
    QUEUES.map(|queue| format!("{queue}.dlq"))
}

pub(crate) fn number_in(body: &[u8]) -> anyhow::Result<usize> {
    Ok(serde_json::from_slice::<NumberOnly>(body)?.number)
}
