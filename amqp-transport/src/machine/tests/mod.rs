//! The machine on bytes. Frames are built and read here by hand, with none of the code under test.

mod closing;
mod consuming;
mod fuzz;
mod publishing;
mod time;

use std::{collections::VecDeque, io::IoSlice, task::Poll, time::Instant};

use bytes::BufMut;

use super::{ChannelKey, ConsumerId, Machine, MessageChannel};
use crate::{BrokerError, ConsumeOptions, Delivery};

const FRAME_MAX: usize = 8192;

/// A class and a method.
type Method = (u16, u16);

const CONNECTION_CLOSE: Method = (10, 50);
const CONNECTION_CLOSE_OK: Method = (10, 51);
const BLOCKED: Method = (10, 60);
const UNBLOCKED: Method = (10, 61);
const OPEN: Method = (20, 10);
const OPEN_OK: Method = (20, 11);
const CLOSE: Method = (20, 40);
const CLOSE_OK: Method = (20, 41);
const QOS_OK: Method = (60, 11);
const CONSUME: Method = (60, 20);
const CONSUME_OK: Method = (60, 21);
const CANCEL: Method = (60, 30);
const CANCEL_OK: Method = (60, 31);
const PUBLISH: Method = (60, 40);
const RETURN: Method = (60, 50);
const DELIVER: Method = (60, 60);
const GET: Method = (60, 70);
const GET_OK: Method = (60, 71);
const GET_EMPTY: Method = (60, 72);
const ACK: Method = (60, 80);
const REJECT: Method = (60, 90);
const NACK: Method = (60, 120);

fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind], &channel.to_be_bytes()[..], &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

fn method(channel: u16, (class, method): Method, fields: &[u8]) -> Vec<u8> {
    frame(1, channel, &[&class.to_be_bytes(), &method.to_be_bytes(), fields].concat())
}

fn short(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&[text.as_ref().len() as u8], text.as_ref()].concat()
}

/// The fields of an ack, a nack or a reject.
fn tagged(tag: u64, flags: u8) -> Vec<u8> {
    [&tag.to_be_bytes()[..], &[flags]].concat()
}

/// The fields of a close, of a channel or of the connection.
fn reason(code: u16, text: impl AsRef<[u8]>) -> Vec<u8> {
    [&code.to_be_bytes()[..], &short(text), &[0; 4]].concat()
}

fn content(channel: u16, properties: &[u8], body: &[u8], frame_max: usize) -> Vec<u8> {
    let mut frames = frame(2, channel, &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes()[..], properties].concat());
    for part in body.chunks(frame_max - 8) {
        frames.extend(frame(3, channel, part));
    }
    frames
}

fn deliver(channel: u16, consumer: &str, tag: u64) -> Vec<u8> {
    method(channel, DELIVER, &[short(consumer), tagged(tag, 0), short("orders"), short("placed")].concat())
}

fn delivery(channel: u16, consumer: &str, tag: u64, body: &[u8]) -> Vec<u8> {
    [deliver(channel, consumer, tag), content(channel, &[0, 0], body, FRAME_MAX)].concat()
}

fn get_ok(channel: u16, tag: u64, body: &[u8]) -> Vec<u8> {
    let fields = [tagged(tag, 1), short(""), short("q"), vec![0; 4]].concat();
    [method(channel, GET_OK, &fields), content(channel, &[0, 0], body, FRAME_MAX)].concat()
}

fn hand_back(channel: u16, tag: u64) -> Vec<u8> {
    method(channel, NACK, &tagged(tag, 0b10))
}

fn refused(code: u16, text: &str) -> BrokerError {
    BrokerError::Refused { code, text: text.into() }
}

/// A machine whose handshake is behind it.
struct Rig {
    machine: Machine,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        let now = Instant::now();
        let mut rig = Self { machine: Machine::new(now), now };
        rig.machine.control_write(b"AMQP\0\0\x09\x01");
        assert_eq!(rig.written(), b"AMQP\0\0\x09\x01");
        rig.machine.tune(FRAME_MAX, std::time::Duration::from_secs(10));
        rig
    }

    /// Plays the socket, whose reads give at most `read_size` bytes.
    fn broker_says_in_pieces(&mut self, mut bytes: &[u8], read_size: usize) {
        while !bytes.is_empty() && self.machine.end().is_none() {
            let mut buffer = self.machine.read_buffer();
            let count = buffer.chunk_mut().len().min(read_size).min(bytes.len());
            assert!(count > 0, "the machine offers no room for a read");
            buffer.put_slice(bytes.split_off(..count).unwrap());
            drop(buffer);
            self.machine.received(self.now);
        }
    }

    fn broker_says(&mut self, bytes: &[u8]) {
        self.broker_says_in_pieces(bytes, usize::MAX);
    }

    /// Takes all that waits for the socket, in writes that end in the middle of pieces.
    fn written(&mut self) -> Vec<u8> {
        let mut written = Vec::new();
        while !self.machine.outbound.is_empty() {
            let mut slices = [IoSlice::new(&[]); 3];
            let used = self.machine.outbound.peek(&mut slices);
            let before = written.len();
            written.extend(slices[..used].iter().flat_map(|slice| slice.iter()).take(5000));
            self.machine.outbound.advance(written.len() - before);
        }
        written
    }

    /// Takes all that waits for control.
    fn control_reads(&mut self) -> Vec<u8> {
        let mut read = Vec::new();
        let mut buffer = [0; 64];
        while self.machine.has_bytes_for_control() {
            let count = self.machine.control_read(&mut buffer);
            read.extend_from_slice(&buffer[..count]);
        }
        read
    }

    /// Opens a channel as control would, and leaves it with control.
    fn open(&mut self, number: u16) {
        self.machine.control_write(&method(number, OPEN, &[0]));
        self.broker_says(&method(number, OPEN_OK, &[0; 4]));
        assert_eq!(self.written(), method(number, OPEN, &[0]));
        assert_eq!(self.control_reads(), method(number, OPEN_OK, &[0; 4]));
    }

    fn lease(&mut self, number: u16) -> ChannelKey {
        self.open(number);
        self.machine.lease(number).unwrap()
    }

    fn channel(&mut self, key: ChannelKey) -> MessageChannel<'_> {
        self.machine.channel(key).unwrap()
    }

    /// Starts a consumer. The first of a channel has the tag `c1`.
    fn consume(&mut self, key: ChannelKey) -> ConsumerId {
        let (consumer, _) = self.channel(key).consume("q", &ConsumeOptions::default()).unwrap();
        let written = self.written();
        let consume = written.last_chunk::<24>().unwrap();
        let (number, tag) = (consume[2].into(), &consume[15..18]);
        self.broker_says(&method(number, CONSUME_OK, tag));
        consumer
    }

    /// `Ready(Ok)` with none means that it is cancelled.
    fn deliveries(&mut self, key: ChannelKey, consumer: ConsumerId) -> Poll<Result<Vec<Delivery>, BrokerError>> {
        let mut taken = VecDeque::new();
        self.channel(key).poll_deliveries(consumer, &mut taken).map_ok(|()| taken.into())
    }

    fn tags(&mut self, key: ChannelKey, consumer: ConsumerId) -> Poll<Result<Vec<u64>, BrokerError>> {
        self.deliveries(key, consumer).map_ok(|all| all.iter().map(|delivery| delivery.tag).collect())
    }
}
