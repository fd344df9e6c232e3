//! Seeded fuzzing. `AMQP_FUZZ_SEEDS` sets how many seeds each test runs, and a failure prints its seed.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::{
    Publication, Settlement,
    machine::{Call, CallId, Reply},
};

fn for_each_seed(usual_count: u64, run: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let count = std::env::var("AMQP_FUZZ_SEEDS").map_or(usual_count, |count| count.parse().unwrap());
    for seed in 0..count {
        let ran = std::panic::catch_unwind(|| run(&mut Rng::with_seed(seed)));
        assert!(ran.is_ok(), "seed {seed} fails");
    }
}

/// The channel, the method if any, and the rest of the payload of each frame. It panics unless all frames are whole.
fn split_frames(mut bytes: &[u8]) -> Vec<(u16, Option<Method>, Vec<u8>)> {
    let number = |bytes: &[u8]| u16::from_be_bytes([bytes[0], bytes[1]]);
    let mut frames = Vec::new();
    while let Some(start) = bytes.split_off(..7) {
        let payload = bytes.split_off(..u32::from_be_bytes(start[3..].try_into().unwrap()) as usize).unwrap();
        assert_eq!(bytes.split_off_first(), Some(&0xCE));
        frames.push(match start[0] {
            1 if payload.len() >= 4 => {
                (number(&start[1..]), Some((number(payload), number(&payload[2..]))), payload[4..].to_vec())
            }
            _ => (number(&start[1..]), None, payload.to_vec()),
        });
    }
    assert!(bytes.is_empty());
    frames
}

#[test]
fn damaged_bytes_never_panic_and_never_make_a_broken_frame() {
    for_each_seed(3000, |rng| {
        let mut rig = Rig::new();
        let key = rig.lease(1);
        let consumer = rig.consume(key);
        rig.open(2);
        rig.channel(key).call(Call::Get { queue: "q" }).unwrap();
        for _ in 0..20 {
            let channel = rng.u16(..4);
            let large = vec![0xCE; rng.usize(..40_000)];
            let mut bytes = match rng.u8(..10) {
                0 => delivery(channel, "c1", 1, b"body"),
                1 => [deliver(channel, "c9", 2), content(channel, &[0, 0], &large, 30_000)].concat(),
                2 => get_ok(channel, 3, b"body"),
                3 => [method(channel, RETURN, b"\x01\x38\x01t\x01e\x01k"), content(channel, &[], b"", 99)].concat(),
                4 => method(channel, CANCEL, b"\x02c1\0"),
                5 => method(channel, [ACK, NACK, (50, 11)][rng.usize(..3)], &tagged(1, 1)),
                6 => method(channel, [CLOSE, CLOSE_OK, OPEN_OK, BLOCKED][rng.usize(..4)], &reason(404, b"\xC3")),
                7 => frame([1, 2, 3, 8][rng.usize(..4)], channel, &large[..large.len().min(rng.usize(..16))]),
                8 => deliver(channel, "c1", 4),
                _ => frame(8, 0, &[]),
            };
            if rng.u8(..6) == 0 {
                let at = rng.usize(..bytes.len().min(70));
                bytes[at] = [0, 1, 0xFF, rng.u8(..)][rng.usize(..4)];
            }
            rig.broker_says_in_pieces(&bytes, rng.usize(1..bytes.len() + 9).max(bytes.len() / 20));
            if let Poll::Ready(Ok(taken)) = rig.deliveries(key, consumer) {
                assert!(taken.iter().all(|delivery| delivery.exchange().len() + delivery.routing_key().len() <= 510));
            }
            split_frames(&rig.written());
            split_frames(&rig.control_reads());
        }
    });
}

/// A strict broker for channel 1, whose answers are late. It panics at any frame that RabbitMQ would refuse.
#[derive(Default)]
struct Broker {
    is_open: bool,
    /// It has sent a close, and ignores all but a close and a `close-ok`.
    is_closing: bool,
    consumers: Vec<String>,
    last_tag: u64,
    unacked: BTreeSet<u64>,
    /// On their way to the client.
    said: VecDeque<u8>,
}

impl Broker {
    fn say(&mut self, bytes: Vec<u8>) {
        self.said.extend(bytes);
    }

    fn next_tag(&mut self) -> u64 {
        self.last_tag += 1;
        self.unacked.insert(self.last_tag);
        self.last_tag
    }

    fn hear(&mut self, what: Option<Method>, fields: &[u8]) {
        assert_eq!(self.is_open, what != Some(OPEN), "{what:?} does not fit the channel's state");
        match what {
            Some(OPEN) => {
                *self = Self { is_open: true, said: std::mem::take(&mut self.said), ..Self::default() };
                self.say(method(1, OPEN_OK, &[0; 4]));
            }
            Some(CLOSE) => {
                self.is_open = self.is_closing;
                self.say(method(1, CLOSE_OK, &[]));
            }
            Some(CLOSE_OK) => {
                assert!(self.is_closing, "a close-ok for no close");
                self.is_open = false;
            }
            _ if self.is_closing => {}
            Some(CONSUME) => {
                let tag = &fields[5..][..fields[4].into()];
                self.consumers.push(String::from_utf8(tag.to_vec()).unwrap());
                self.say(method(1, CONSUME_OK, &short(tag)));
            }
            Some(CANCEL) => {
                let tag = &fields[1..][..fields[0].into()];
                let start = method(1, CONSUME_OK, &short(tag));
                let unheard = self.said.make_contiguous();
                assert!(!unheard.windows(start.len()).any(|bytes| bytes == start), "a cancel overtakes its start");
                self.consumers.retain(|known| known.as_bytes() != tag);
                self.say(method(1, CANCEL_OK, &short(tag)));
            }
            Some(GET) => {
                let tag = self.next_tag();
                self.say(get_ok(1, tag, b"fetched"));
            }
            Some(ACK | NACK) => {
                let tag = u64::from_be_bytes(fields[..8].try_into().unwrap());
                assert!(self.unacked.remove(&tag), "unknown delivery tag {tag}");
            }
            _ => {}
        }
    }

    fn act(&mut self, rng: &mut Rng) {
        if !self.is_open || self.is_closing {
            return;
        }
        match (rng.u8(..40), rng.choice(self.consumers.clone())) {
            (0, _) => {
                self.is_closing = true;
                self.say(method(1, CLOSE, &reason(406, "by chance")));
            }
            (1..4, Some(consumer)) => {
                self.consumers.retain(|known| *known != consumer);
                self.say(method(1, CANCEL, &[short(consumer), vec![1]].concat()));
            }
            (_, Some(consumer)) => {
                let tag = self.next_tag();
                self.say(delivery(1, &consumer, tag, b"pushed"));
            }
            (_, None) => {}
        }
    }
}

/// What an application holds on one leased channel.
struct App {
    key: ChannelKey,
    starting: Vec<(ConsumerId, CallId)>,
    consumers: Vec<ConsumerId>,
    gets: Vec<CallId>,
}

impl App {
    fn note_started(&mut self, channel: &mut MessageChannel<'_>) {
        let started = self.starting.extract_if(.., |(_, call)| channel.poll_reply(*call).is_ready());
        self.consumers.extend(started.map(|(consumer, _)| consumer));
    }

    fn act(&mut self, rig: &mut Rig, rng: &mut Rng) {
        let mut channel = rig.channel(self.key);
        let mut taken = VecDeque::new();
        self.note_started(&mut channel);
        match (rng.u8(..9), rng.choice(self.consumers.clone()), rng.choice(self.gets.clone())) {
            (0, ..) => self.starting.extend(channel.consume("q", &ConsumeOptions::default())),
            (1, ..) => self.gets.extend(channel.call(Call::Get { queue: "q" })),
            (2, ..) => drop(channel.publish(&Publication::without_properties("", "q", "sent".into()).unwrap())),
            (3, Some(consumer), _) => channel.cancel(consumer),
            (4, Some(consumer), _) => channel.drop_consumer(consumer, VecDeque::new()),
            (5, _, Some(get)) => channel.abandon_call(get),
            (6, _, Some(get)) => {
                if let Poll::Ready(Ok(Reply::Fetched(delivery))) = channel.poll_reply(get) {
                    taken.push_back(*delivery);
                }
            }
            (_, Some(consumer), _) => drop(channel.poll_deliveries(consumer, &mut taken)),
            _ => {}
        }
        for delivery in taken {
            channel.settle(delivery.tag, Settlement::Ack);
        }
    }
}

/// Control as lapin is at its worst: it reads late, and may write a close of its own at any time.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Control {
    Closed,
    Opening,
    Open,
    Closing,
}

struct World {
    rig: Rig,
    broker: Broker,
    control: Control,
    app: Option<App>,
}

impl World {
    fn broker_hears(&mut self) {
        for (_, method, fields) in split_frames(&self.rig.written()) {
            self.broker.hear(method, &fields);
        }
    }

    fn client_hears(&mut self, most: usize) {
        let bytes: Vec<u8> = self.broker.said.drain(..most.min(self.broker.said.len())).collect();
        self.rig.broker_says(&bytes);
        assert_eq!(self.rig.machine.end(), None);
    }

    fn control_hears(&mut self) {
        for (_, what, _) in split_frames(&self.rig.control_reads()) {
            self.control = match (what, self.control) {
                (Some(OPEN_OK), Control::Opening) => Control::Open,
                (Some(CLOSE_OK), Control::Closing) => Control::Closed,
                (Some(CLOSE), Control::Open | Control::Closing) => {
                    self.rig.machine.control_write(&method(1, CLOSE_OK, &[]));
                    Control::Closed
                }
                unexpected => panic!("control is given {unexpected:?}"),
            };
        }
    }

    fn client_acts(&mut self, rng: &mut Rng) {
        match (self.control, &mut self.app) {
            (Control::Open, None) => {
                let leased = self.rig.machine.lease(1).ok();
                self.app = leased.map(|key| App { key, starting: Vec::new(), consumers: Vec::new(), gets: Vec::new() });
            }
            (Control::Open, Some(app)) if rng.u8(..40) == 0 => {
                self.rig.machine.end_channel(app.key, BrokerError::channel_closed());
                self.rig.machine.control_write(&method(1, CLOSE, &reason(200, "OK")));
                self.control = Control::Closing;
            }
            (Control::Closed, app) if rng.bool() => {
                if let Some(app) = app.take() {
                    self.rig.machine.release(app.key);
                }
                self.rig.machine.control_write(&method(1, OPEN, &[0]));
                self.control = Control::Opening;
            }
            (_, Some(app)) => app.act(&mut self.rig, rng),
            (_, None) => {}
        }
    }
}

#[test]
fn however_closes_cancels_and_drops_cross_no_frame_is_out_of_place_and_no_delivery_is_left_held() {
    for_each_seed(1000, |rng| {
        let mut world = World { rig: Rig::new(), broker: Broker::default(), control: Control::Closed, app: None };
        for _ in 0..rng.usize(..400) {
            match rng.u8(..8) {
                0 => world.broker_hears(),
                1 => world.control_hears(),
                2 | 3 => world.client_hears(rng.usize(..200)),
                4 => world.broker.act(rng),
                _ => world.client_acts(rng),
            }
        }

        for _ in 0..4 {
            if let Some(app) = &mut world.app {
                let mut channel = world.rig.channel(app.key);
                app.note_started(&mut channel);
                app.consumers.drain(..).for_each(|consumer| channel.drop_consumer(consumer, VecDeque::new()));
                app.gets.drain(..).for_each(|get| channel.abandon_call(get));
            }
            world.broker_hears();
            world.client_hears(usize::MAX);
            world.control_hears();
        }
        assert_eq!(world.control, if world.broker.is_open { Control::Open } else { Control::Closed });
        if world.broker.is_open {
            assert_eq!((world.broker.consumers, world.broker.unacked), Default::default());
        }
    });
}
