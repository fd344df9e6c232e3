//! Tests of the engine alone: no sockets, and no time but what they give it.

mod fuzz;
mod queues;
mod quorum;
mod streams;
mod time;

use std::time::Duration;

use super::{ConnectionId, Engine, Scope, VhostId};
use crate::config::Config;
use crate::wire::method::{self, Method};
use crate::wire::properties::RawProperties;
use crate::wire::{FRAME_OVERHEAD, FrameStart, HEADER_FRAME, METHOD_FRAME, Outbox, PROTOCOL_HEADER, Reader, Writer};
use crate::{Message, QueueSpec, Table};

fn bytes_of(outbox: &Outbox) -> Vec<u8> {
    outbox.slices().map(|slice| slice.to_vec()).collect::<Vec<_>>().concat()
}

fn method_frame(channel: u16, method: Method, fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> Vec<u8> {
    let mut outbox = Outbox::default();
    outbox.method(channel, method, fields);
    bytes_of(&outbox)
}

/// What a client was sent.
#[derive(Default)]
struct Heard {
    methods: Vec<Method>,
    headers: Vec<Table>,
    heartbeats: usize,
}

struct Rig {
    engine: Engine,
    vhost: VhostId,
}

impl Rig {
    fn new(config: Config) -> Self {
        let engine = Engine::new(config, Duration::from_secs(1_700_000_000), 7);
        Self { vhost: engine.vhost("/").unwrap(), engine }
    }

    fn scope(&mut self) -> Scope<'_> {
        self.engine.scope(self.vhost, None)
    }

    fn with<T>(&mut self, job: impl FnOnce(&mut Engine) -> T) -> T {
        let result = job(&mut self.engine);
        self.engine.finish(|_| ());
        result
    }

    fn send(&mut self, client: ConnectionId, method: Method, fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        let channel = u16::from(method >> 16 != 10);
        self.with(|engine| engine.receive(client, &method_frame(channel, method, fields)));
    }

    /// A client with channel 1 open.
    fn connect(&mut self, heartbeat: u16) -> ConnectionId {
        let client = self.engine.accept(([127, 0, 0, 1], 1).into()).unwrap();
        let capabilities = Table::new().with("consumer_cancel_notify", true).with("connection.blocked", true);
        let properties = Table::new().with("capabilities", capabilities);
        self.engine.receive(client, PROTOCOL_HEADER);
        self.send(client, method::CONNECTION_START_OK, |out| {
            out.table(&properties).short("PLAIN").long("\0guest\0guest")
        });
        self.send(client, method::CONNECTION_TUNE_OK, |out| out.u16(2047).u32(8192).u16(heartbeat));
        self.send(client, method::CONNECTION_OPEN, |out| out.short("/"));
        self.send(client, method::CHANNEL_OPEN, |out| out.short(""));
        assert_eq!(self.hear(client).methods.last(), Some(&method::CHANNEL_OPEN_OK));
        client
    }

    fn consume(&mut self, client: ConnectionId, queue: &str) {
        self.send(client, method::BASIC_CONSUME, |out| out.u16(0).short(queue).short("").u8(0b1000).u32(0));
    }

    /// Publishes an empty message as the client.
    fn send_message(&mut self, client: ConnectionId, queue: &str) {
        self.send(client, method::BASIC_PUBLISH, |out| out.u16(0).short("").short(queue).u8(0));
        let mut outbox = Outbox::default();
        outbox.frame(HEADER_FRAME, 1, |out| out.u16(60).u16(0).u64(0).u16(0));
        self.with(|engine| engine.receive(client, &bytes_of(&outbox)));
    }

    /// Empties the client's outbox, which must hold whole frames.
    fn hear(&mut self, client: ConnectionId) -> Heard {
        let bytes = bytes_of(self.engine.outbox(client));
        if !bytes.is_empty() {
            self.with(|engine| engine.written(client, bytes.len()));
        }
        let (mut heard, mut rest) = (Heard::default(), &bytes[..]);
        while let Some(FrameStart { kind, size, .. }) = FrameStart::peek(rest) {
            let frame = rest.split_off(..size + FRAME_OVERHEAD).unwrap();
            assert_eq!(frame.last(), Some(&0xCE));
            let payload = &frame[7..7 + size];
            match kind {
                METHOD_FRAME => heard.methods.push(Reader(payload).u32().unwrap()),
                HEADER_FRAME => heard.headers.push(RawProperties::parse(&payload[12..]).unwrap().decode().headers),
                _ => heard.heartbeats += usize::from(size == 0),
            }
        }
        assert!(rest.is_empty());
        heard
    }

    fn declare(&mut self, spec: QueueSpec) {
        self.scope().declare_shared_queue(spec).unwrap();
    }

    fn publish(&mut self, message: Message) -> bool {
        let vhost = self.vhost;
        self.with(|engine| engine.scope(vhost, None).publish(message)).unwrap()
    }

    fn advance(&mut self, millis: u64) {
        self.with(|engine| engine.advance(Duration::from_millis(millis)));
    }

    fn ready(&self, queue: &str) -> usize {
        self.engine.queue_info(self.vhost, queue).unwrap().ready
    }
}

fn quorum(name: &str) -> QueueSpec {
    QueueSpec::new(name).argument("x-queue-type", "quorum")
}

fn dying_into(queue: QueueSpec, next: &str) -> QueueSpec {
    queue.argument("x-dead-letter-exchange", "").argument("x-dead-letter-routing-key", next)
}
