//! Random methods, damaged frames, faults and time. The engine must not panic, miscount or leak.

use fastrand::Rng;

use super::*;
use crate::engine::clients::Phase;
use crate::engine::queue::Consumer;
use crate::engine::{Level, Outcome};
use crate::wire::properties;
use crate::{ConfirmMode, Keep, Policy, Properties, Value};

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn arguments(random: &mut Rng) -> Table {
    let choices: [(&str, Value); 24] = [
        ("x-queue-type", "quorum".into()),
        ("x-queue-type", "quorum".into()),
        ("x-queue-type", "stream".into()),
        ("x-stream-offset", pick(random, &["first", "last", "1s"]).into()),
        ("x-stream-max-segment-size-bytes", 100.into()),
        ("x-max-length-bytes", 9000.into()),
        ("x-message-ttl", random.i32(0..30).into()),
        ("x-expires", random.i32(1..300).into()),
        ("x-max-length", random.i32(0..4).into()),
        ("x-overflow", pick(random, &["reject-publish", "reject-publish-dlx"]).into()),
        ("x-dead-letter-exchange", pick(random, &["", "a", "amq.fanout"]).into()),
        ("x-dead-letter-exchange", "amq.fanout".into()),
        ("x-dead-letter-strategy", "at-least-once".into()),
        ("x-delivery-limit", random.i32(-1..2).into()),
        ("x-single-active-consumer", true.into()),
        ("x-max-priority", 3.into()),
        ("x-priority", random.i32(0..3).into()),
        ("x-consumer-timeout", 40.into()),
        ("x-delayed-type", "topic".into()),
        ("x-delay", random.i32(-5..50).into()),
        ("x-match", "any".into()),
        ("alternate-exchange", "b".into()),
        (pick(random, &["CC", "BCC"]), vec!["a".into(), "b".into()].into()),
        ("kind", "a".into()),
    ];
    (0..random.usize(..4)).map(|_| pick(random, &choices)).collect()
}

/// The broker refuses some of these, since only some arguments have a key.
fn policy(random: &mut Rng) -> Policy {
    let policy = Policy::new(pick(random, &["a", "b"]), pick(random, &[".*", "^a", "b|c"]));
    arguments(random)
        .iter()
        .fold(policy, |policy, (key, value)| policy.set(key.trim_start_matches("x-"), value.clone()))
}

fn request(random: &mut Rng) -> Vec<u8> {
    let (queue, key) = (pick(random, &["a", "b", "c"]), pick(random, &["a", "b", "1", "#", ""]));
    let (exchange, other) = (pick(random, &["a", "b", "amq.fanout", "amq.topic"]), pick(random, &["a", "b"]));
    let kind = pick(random, &["direct", "topic", "fanout", "headers", "x-consistent-hash", "x-delayed-message"]);
    let (table, flags, tag) = (arguments(random), random.u8(..) & random.u8(..), random.u64(..4));
    match random.u8(..40) {
        0..4 => method_frame(1, method::QUEUE_DECLARE, |out| out.u16(0).short(queue).u8(flags & 12 | 2).table(&table)),
        4..6 => method_frame(1, method::EXCHANGE_DECLARE, |out| {
            out.u16(0).short(other).short(kind).u8(flags & 6).table(&table)
        }),
        6..10 => method_frame(1, method::QUEUE_BIND, |out| {
            out.u16(0).short(queue).short(exchange).short(key).u8(0).table(&table)
        }),
        10 => method_frame(1, method::EXCHANGE_BIND, |out| {
            out.u16(0).short(other).short(exchange).short(key).u8(0).u32(0)
        }),
        11 => method_frame(1, method::QUEUE_UNBIND, |out| out.u16(0).short(queue).short(exchange).short(key).u32(0)),
        12 => {
            let method = pick(random, &[method::QUEUE_DELETE, method::QUEUE_PURGE, method::EXCHANGE_DELETE]);
            method_frame(1, method, |out| out.u16(0).short(queue).u8(flags))
        }
        13..17 => {
            let queue = pick(random, &[queue, queue, queue, "amq.rabbitmq.reply-to"]);
            let tag = pick(random, &["", "", "", "t"]);
            method_frame(1, method::BASIC_CONSUME, |out| out.u16(0).short(queue).short(tag).u8(flags).table(&table))
        }
        17 => method_frame(1, method::BASIC_CANCEL, |out| out.short("t").u8(0)),
        18 => method_frame(1, method::BASIC_QOS, |out| out.u32(0).u16(tag as u16).u8(flags)),
        19 => method_frame(1, method::BASIC_GET, |out| out.u16(0).short(queue).u8(flags)),
        20..24 => {
            let method = pick(random, &[method::BASIC_ACK, method::BASIC_NACK, method::BASIC_REJECT]);
            method_frame(1, method, |out| out.u64(tag / 2).u8(flags | u8::from(tag < 2)))
        }
        24..26 => {
            let modes = [method::TX_SELECT, method::TX_COMMIT, method::TX_ROLLBACK, method::CONFIRM_SELECT];
            let method = pick(random, &[&modes[..], &[method::BASIC_RECOVER, method::CHANNEL_CLOSE]].concat());
            method_frame(1, method, |out| out.u8(1))
        }
        _ => {
            let expiration = (random.u8(..4) == 0).then(|| random.u8(..).to_string());
            let properties = Properties { headers: table, expiration, priority: Some(flags), ..Properties::default() };
            let (mut encoded, mut outbox) = (Vec::new(), Outbox::default());
            properties::encode(&properties, &mut encoded).unwrap();
            let exchange = pick(random, &[exchange, ""]);
            outbox.method(1, method::BASIC_PUBLISH, |out| out.u16(0).short(exchange).short(key).u8(flags & 1));
            outbox.content(1, 8192, &encoded, &vec![0; pick(random, &[0, 5, 5, 9000])].into());
            bytes_of(&outbox)
        }
    }
}

impl Rig {
    /// Opens the client's channel or connection again, if its last request ended them.
    fn revive(&mut self, client: &mut ConnectionId, damaged: bool) {
        let connection = &self.engine.cx.clients.connections[*client];
        if connection.phase != Phase::Running || damaged {
            self.with(|engine| engine.disconnected(*client));
            *client = self.connect(0);
        } else if connection.channels.get(&1).is_none_or(|&id| self.engine.cx.clients.channels[id].is_closing) {
            if !connection.channels.is_empty() {
                self.send(*client, method::CHANNEL_CLOSE_OK, |out| out);
            }
            self.send(*client, method::CHANNEL_OPEN, |out| out.short(""));
        }
    }

    fn cause_fault(&mut self, random: &mut Rng) {
        let (vhost, modes) = (self.vhost, [ConfirmMode::Normal, ConfirmMode::Withhold, ConfirmMode::Reorder]);
        self.with(|engine| match random.u8(..40) {
            0 => engine.restart(pick(random, &[Keep::Durable, Keep::Nothing])),
            1 => _ = engine.drop_connections(|_| true),
            2 => _ = engine.cancel_consumers(vhost, "a", None),
            3 => _ = engine.close_consumer_channels(vhost, "b", 406),
            4 => _ = engine.scope(vhost, None).get("c", 2, Outcome::Ack),
            5 => engine.set_confirm_mode(pick(random, &modes)),
            6..12 => engine.cx.clients.alarm.is_forced = random.u8(..6) == 0,
            12..16 => _ = engine.set_policy(vhost, pick(random, &[Level::Regular, Level::Operator]), policy(random)),
            16 => _ = engine.clear_policy(vhost, Level::Regular, "a"),
            17..26 => engine.set_time(Duration::from_micros(engine.cx.clock.real + random.u64(..40_000))),
            _ => engine.advance(Duration::from_millis(random.u64(..40))),
        });
    }

    fn check_counts(&self) {
        for queue in self.engine.topology.queues.values() {
            let counters = queue.common.counters;
            let settled = counters.acked + counters.requeued + counters.rejected;
            // A slow quorum queue also holds, and takes back, deliveries that it has not sent.
            assert!(self.engine.cx.config.slow_quorum || settled + queue.common.unacked as u64 <= counters.delivered);
            assert_eq!(queue.typed.peek(usize::MAX).len(), queue.typed.ready().0);
            let channels = &self.engine.cx.clients.channels;
            let is_known = |it: &Consumer| channels[it.subscription.channel].consumers.contains_key(&it.identity.tag);
            assert!(queue.common.consumers.iter().all(is_known));
        }
    }
}

/// Gives the number of deliveries.
fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let mut rig = Rig::new(Config {
        rules_4_3: seed.is_multiple_of(3),
        slow_quorum: seed % 4 == 1,
        journey_capacity: seed as usize % 2 * 50,
        ..Config::default()
    });
    let mut clients = [rig.connect(0), rig.connect(0), rig.connect(0)];
    let mut deliveries = 0;
    for _ in 0..600 {
        let client = &mut clients[random.usize(..3)];
        let (mut bytes, damaged) = (request(&mut random), random.u8(..30) == 0);
        for _ in 0..if damaged { random.usize(1..4) } else { 0 } {
            let at = random.usize(..bytes.len().min(120));
            bytes[at] = pick(&mut random, &[0, 1, 255, b'F', b'A', bytes[at].wrapping_add(1)]);
        }
        for piece in bytes.chunks(pick(&mut random, &[7, 100, 20_000])) {
            rig.with(|engine| engine.receive(*client, piece));
        }
        if random.u8(..6) == 0 {
            rig.cause_fault(&mut random);
        }
        deliveries += rig.hear(*client).headers.len();
        rig.revive(client, damaged);
        rig.check_counts();
    }
    clients.into_iter().for_each(|client| rig.with(|engine| engine.disconnected(client)));
    rig.with(|engine| engine.set_time(Duration::from_secs(3600)));
    assert!(rig.engine.topology.queues.values().all(|queue| queue.common.unacked == 0));
    rig.with(|engine| engine.restart(Keep::Nothing));
    let engine = &rig.engine;
    assert_eq!(
        (engine.cx.memory.bytes(), engine.cx.clients.channels.len(), engine.topology.exchanges.len()),
        (0, 0, 7)
    );
    deliveries
}

#[test]
fn random_traffic_leaves_nothing_behind() {
    let seeds = std::env::var("FUZZ_SEEDS").map_or(40, |count| count.parse().unwrap());
    let run_named = |seed| std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} failed"));
    let deliveries: usize = (0..seeds).map(run_named).sum();
    assert!(deliveries as u64 > 20 * seeds, "the traffic must reach consumers, but made {deliveries} deliveries");
}
