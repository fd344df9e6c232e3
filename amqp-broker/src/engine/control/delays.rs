//! The messages that wait in delay ladders and delayed exchanges: where each is to go, and when.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::ladders::Role;
use crate::QueuedMessage;
use crate::engine::clock::{Clock, NEVER, Timer};
use crate::engine::message::Message;
use crate::engine::queue::Entry;
use crate::engine::vhost::text;
use crate::engine::{Engine, VhostId};
use crate::wire::properties::Field;
use crate::wire::table;

const HEADER_PREFIX: &[u8] = b"amqp-rabbit-delay-";
/// The wait of level 0. It doubles with each level.
const TICK: Duration = Duration::from_millis(10);

/// Where a waiting message is to go, and when.
pub(crate) struct Delay<'a> {
    /// Empty for the default exchange, where the key is a queue's name.
    pub(crate) exchange: Cow<'a, str>,
    pub(crate) routing_key: Cow<'a, str>,
    /// Since 1970.
    pub(crate) due: Duration,
}

impl Delay<'_> {
    fn into_owned(self) -> Delay<'static> {
        let Self { exchange, routing_key, due } = self;
        Delay { exchange: exchange.into_owned().into(), routing_key: routing_key.into_owned().into(), due }
    }
}

/// The waiting messages that are due first.
#[derive(Default)]
pub(crate) struct Soonest {
    /// By due time, then in the order in which they were found.
    pub(crate) first: BTreeMap<(Duration, usize), (QueuedMessage, Delay<'static>)>,
    /// How many were wanted, those beyond the limit included.
    pub(crate) total: usize,
    /// How many wait where the caller may not read.
    pub(crate) hidden: usize,
}

impl Soonest {
    /// Only a message that is among the first so far is decoded.
    fn offer(&mut self, message: &Message, delay: Delay<'_>, limit: usize) {
        self.total += 1;
        let place = (delay.due, self.total);
        if self.first.len() >= limit && self.first.last_key_value().is_none_or(|(last, _)| *last < place) {
            return;
        }
        let decoded = message.head.decode(message.body.clone());
        let queued = QueuedMessage { serial: message.serial, redelivered: false, message: decoded };
        self.first.insert(place, (queued, delay.into_owned()));
        if self.first.len() > limit {
            self.first.pop_last();
        }
    }
}

impl Engine {
    /// The broker's time, since 1970.
    pub(crate) fn wall_time(&self) -> Duration {
        self.cx.clock.wall_time_at(self.cx.clock.now)
    }

    /// The first `limit` of those in which `is_wanted` finds an exchange, a key or a message id. `may_read` is asked of
    /// each queue and exchange that holds one.
    pub(crate) fn soonest_delays(
        &self,
        vhost: VhostId,
        limit: usize,
        may_read: impl Fn(&str) -> bool,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Soonest {
        let clock = &self.cx.clock;
        let ladders = self.ladders(vhost);
        let mut soonest = Soonest::default();
        let mut hidden = 0;
        let mut offer = |message: &Message, delay: Delay<'_>| {
            let has_wanted_id =
                || message.head.properties().get(Field::MessageId).is_some_and(|id| is_wanted(&text(id)));
            if is_wanted(&delay.exchange) || is_wanted(&delay.routing_key) || has_wanted_id() {
                soonest.offer(message, delay, limit);
            }
        };

        for queue in self.topology.queues_in(vhost) {
            let name = &queue.common.spec.name;
            let Some(part) = ladders.part(name).filter(|part| part.holds_delays()) else { continue };
            let (ready, _) = queue.typed.ready();
            if !may_read(name) {
                hidden += ready;
                continue;
            }
            for delivery in queue.typed.peek(ready) {
                if let Some(delay) = read_delay(&delivery.entry, part.role, clock) {
                    offer(&delivery.entry.message, delay);
                }
            }
        }

        let mut is_readable = BTreeMap::new();
        for (time, timer) in clock.timers.iter() {
            let Timer::DelayedMessage(held) = timer else { continue };
            if held.vhost != vhost {
                continue;
            }
            if !*is_readable.entry(&held.exchange).or_insert_with(|| may_read(&held.exchange)) {
                hidden += 1;
                continue;
            }
            let routing_key = text(held.message.head.routing_key());
            offer(
                &held.message,
                Delay { exchange: (&held.exchange).into(), routing_key, due: clock.wall_time_at(time) },
            );
        }
        Soonest { hidden, ..soonest }
    }

    /// One for each of the first `count` messages of a ladder's queue. Empty for any other queue.
    pub(crate) fn delays_in(&self, vhost: VhostId, queue: &str, count: usize) -> Vec<Option<Delay<'static>>> {
        let ladders = self.ladders(vhost);
        let Some(part) = ladders.part(queue).filter(|part| part.holds_delays()) else { return Vec::new() };
        let Ok(id) = self.topology.vhosts[vhost].find_queue(queue) else { return Vec::new() };
        let first = self.topology.queues[id].typed.peek(count);
        first.iter().map(|it| read_delay(&it.entry, part.role, &self.cx.clock).map(Delay::into_owned)).collect()
    }
}

/// What a message's headers tell its ladder. The first stored format has no key and no due time.
#[derive(Default)]
struct Label<'a> {
    exchange: Option<&'a [u8]>,
    queue: Option<&'a [u8]>,
    key: Option<&'a [u8]>,
    due: Option<Duration>,
    /// A bit for each level that it waits in.
    levels: u32,
}

impl<'a> Label<'a> {
    fn read(message: &'a Message) -> Self {
        let mut label = Self::default();
        for (name, value) in table::entries(message.head.properties().headers()) {
            match name.strip_prefix(HEADER_PREFIX) {
                Some(b"exchange") => label.exchange = value.bytes(),
                Some(b"queue") => label.queue = value.bytes(),
                Some(b"key") => label.key = value.bytes(),
                Some(b"due") => {
                    let millis = value.decode().as_i64().and_then(|millis| millis.try_into().ok());
                    label.due = millis.map(Duration::from_millis);
                }
                Some(&[tens @ b'0'..=b'9', ones @ b'0'..=b'9']) => {
                    let level = (tens - b'0') * 10 + (ones - b'0');
                    label.levels |= 1u32.checked_shl(level.into()).unwrap_or(0);
                }
                _ => {}
            }
        }
        label
    }
}

/// `None` if the message names no destination.
fn read_delay<'a>(entry: &'a Entry, role: Role, clock: &Clock) -> Option<Delay<'a>> {
    let label = Label::read(&entry.message);
    let (exchange, routing_key) = match label.exchange {
        Some(exchange) => (exchange, label.key.unwrap_or(entry.message.head.routing_key())),
        None => (&b""[..], label.queue?),
    };
    let leaves_ladder = match role {
        Role::Level(level) if entry.expires != NEVER => {
            let ticks_below = label.levels & ((1 << level) - 1);
            clock.wall_time_at(entry.expires) + TICK * ticks_below
        }
        _ => clock.wall_time_at(clock.now),
    };
    let due = match label.due {
        // It is late: its destination has refused it, or no sender has taken it.
        Some(due) if due < clock.wall_time_at(clock.real) => due,
        // The sender's clock is behind if ours has been advanced, and a policy can make the ladder early.
        Some(due) => due.max(leaves_ladder),
        None => leaves_ladder,
    };
    Some(Delay { exchange: text(exchange), routing_key: text(routing_key), due })
}
