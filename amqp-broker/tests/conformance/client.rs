//! One connection of a scenario: the handshake, calls, and a log of everything else that arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, basic, channel, connection, exchange};
use amq_protocol::types::{AMQPValue, FieldTable};
use amq_protocol::uri::AMQPUri;

use crate::describe;
use crate::encode::method;
use crate::syntax::{Command, show_table};
use crate::wire::{Incoming, Wire};

/// Only a failing scenario waits this long.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Reply {
    pub(crate) method: AMQPClass,
    pub(crate) body: String,
}

pub(crate) struct Client {
    pub(crate) wire: Wire,
    pub(crate) is_connected: bool,
    pub(crate) channels: BTreeSet<u16>,
    /// What arrived since the last step, with its channel.
    pub(crate) log: Vec<(u16, String)>,
    confirmed: BTreeMap<u16, BTreeSet<u64>>,
    hears_heartbeats: bool,
}

impl Client {
    pub(crate) fn socket(uri: &AMQPUri) -> Self {
        let (channels, log, confirmed) = Default::default();
        Self { wire: Wire::connect(uri), is_connected: true, channels, log, confirmed, hears_heartbeats: false }
    }

    pub(crate) fn connect(uri: &AMQPUri, settings: &Command) -> Self {
        let mut client = Self::socket(uri);
        client.handshake(uri, settings);
        client
    }

    fn handshake(&mut self, uri: &AMQPUri, settings: &Command) -> Option<()> {
        use connection::AMQPMethod::{Start, Tune};
        self.wire.send_bytes(b"AMQP\x00\x00\x09\x01");
        let AMQPClass::Connection(Start(start)) = self.quiet_reply(0)? else { panic!("expected connection.start") };
        self.wire.send_method(0, start_ok(uri, settings));
        let AMQPClass::Connection(Tune(tune)) = self.quiet_reply(0)? else { panic!("expected connection.tune") };
        if settings.flag("show-offer") {
            self.log.extend(offer(&start, &tune).map(|line| (0, line)));
        }
        let channel_max = settings.option("channel-max").unwrap_or(tune.channel_max);
        let frame_max = settings.option("frame-max").unwrap_or(tune.frame_max);
        let heartbeat = settings.option("heartbeat").unwrap_or(0);
        self.wire.frame_max = frame_max as usize;
        self.wire.send_method(0, method!(Connection connection::TuneOk { channel_max, frame_max, heartbeat }));
        let virtual_host = settings.option("vhost").unwrap_or_else(|| uri.vhost.clone()).into();
        self.wire.send_method(0, method!(Connection connection::Open { virtual_host }));
        self.quiet_reply(0).map(drop)
    }

    pub(crate) fn ensure_channel(&mut self, id: u16) {
        if self.is_connected && !self.channels.contains(&id) {
            self.wire.send_method(id, method!(Channel channel::Open {}));
            self.quiet_reply(id);
        }
    }

    /// Sends a method on a channel and returns its reply, which stays out of the log.
    pub(crate) fn ask(&mut self, id: u16, method: AMQPClass) -> Option<Reply> {
        self.ensure_channel(id);
        self.wire.send_method(id, method);
        self.reply(id).inspect(|_| drop(self.log.pop()))
    }

    /// Returns once the broker has handled all that was sent on the channel.
    pub(crate) fn barrier(&mut self, id: u16) {
        if self.channels.contains(&id) {
            self.ask(id, method!(Exchange exchange::Declare { exchange: "amq.direct".into(), passive: true }));
        }
    }

    fn quiet_reply(&mut self, id: u16) -> Option<AMQPClass> {
        self.reply(id).inspect(|_| drop(self.log.pop())).map(|reply| reply.method)
    }

    /// Reads up to the next reply on the channel, or the error that takes its place.
    pub(crate) fn reply(&mut self, id: u16) -> Option<Reply> {
        let was_open = self.channels.contains(&id);
        while self.is_connected && (!was_open || self.channels.contains(&id)) {
            match self.wire.receive(DEADLINE) {
                Incoming::Silence => {
                    self.log.push((id, "no reply".to_owned()));
                    self.hang_up();
                }
                incoming => match self.note(incoming) {
                    Some((channel, reply)) if channel == id => return Some(reply),
                    _ => {}
                },
            }
        }
        None
    }

    /// Reads until the log holds `count` lines, or the broker falls silent.
    pub(crate) fn wait_for(&mut self, count: usize, patience: Duration) {
        while self.is_connected && self.log.len() < count {
            match self.wire.receive(patience) {
                Incoming::Silence => break,
                incoming => drop(self.note(incoming)),
            }
        }
    }

    pub(crate) fn wait_for_heartbeat(&mut self) {
        self.hears_heartbeats = true;
        self.wait_for(1, DEADLINE);
        self.hears_heartbeats = false;
    }

    /// Keeps the socket for a while after a close, and logs whatever the broker does with it.
    pub(crate) fn linger(&mut self, duration: Duration) {
        let incoming = self.wire.receive(duration);
        self.note(incoming);
    }

    fn hang_up(&mut self) {
        self.is_connected = false;
        self.channels.clear();
    }

    /// Logs what arrived and does what the protocol asks of a client. Returns it if it is a reply.
    fn note(&mut self, incoming: Incoming) -> Option<(u16, Reply)> {
        let (id, method, content) = match incoming {
            Incoming::Method { channel, method, content } => (channel, method, content),
            Incoming::Heartbeat if self.hears_heartbeats => {
                self.wire.send(&[AMQPFrame::Heartbeat]);
                self.log.push((0, "heartbeat".to_owned()));
                return None;
            }
            Incoming::ProtocolHeader(bytes) => {
                self.log.push((0, format!("protocol-header {:?}", &bytes[4..])));
                return None;
            }
            Incoming::Disconnected => {
                self.log.push((0, "disconnected".to_owned()));
                self.hang_up();
                return None;
            }
            Incoming::Heartbeat | Incoming::Silence => return None,
        };
        match &method {
            AMQPClass::Basic(basic::AMQPMethod::Ack(m)) => return self.confirm(id, "ack", m.delivery_tag, m.multiple),
            AMQPClass::Basic(basic::AMQPMethod::Nack(m)) => {
                return self.confirm(id, "nack", m.delivery_tag, m.multiple);
            }
            _ => {}
        }
        let mut line = describe::method(&method);
        let body = content.as_deref().map(|(_, body)| describe::body(body)).unwrap_or_default();
        if let Some((properties, _)) = content.as_deref() {
            line = format!("{line} {body}{}", describe::properties(properties));
        }
        self.log.push((id, line));
        self.track(id, &method).then_some((id, Reply { method, body }))
    }

    /// Follows what opens and closes. Returns whether the method is a reply.
    fn track(&mut self, id: u16, method: &AMQPClass) -> bool {
        use basic::AMQPMethod::{Cancel, Deliver, Return};
        match method {
            AMQPClass::Connection(connection::AMQPMethod::Close(_)) => {
                self.wire.send_method(0, method!(Connection connection::CloseOk {}));
                self.hang_up();
                return false;
            }
            AMQPClass::Channel(channel::AMQPMethod::Close(_)) => {
                self.wire.send_method(id, method!(Channel channel::CloseOk {}));
                self.channels.remove(&id);
                return false;
            }
            AMQPClass::Basic(Cancel(_) | Deliver(_) | Return(_)) => return false,
            AMQPClass::Connection(connection::AMQPMethod::CloseOk(_)) => self.hang_up(),
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_)) => drop(self.channels.remove(&id)),
            AMQPClass::Channel(channel::AMQPMethod::OpenOk(_)) => {
                self.channels.insert(id);
                self.confirmed.remove(&id);
            }
            _ => {}
        }
        true
    }

    /// Logs one line per message, since a broker is free to coalesce confirms.
    fn confirm<T>(&mut self, id: u16, outcome: &str, tag: u64, multiple: bool) -> Option<T> {
        let confirmed = self.confirmed.entry(id).or_default();
        let first = if multiple { 1 } else { tag };
        for covered in (first..=tag).filter(|&covered| confirmed.insert(covered) || covered == tag) {
            self.log.push((id, format!("{outcome} {covered}")));
        }
        None
    }
}

fn start_ok(uri: &AMQPUri, settings: &Command) -> AMQPClass {
    let login = &uri.authority.userinfo;
    let user = settings.option("user").unwrap_or_else(|| login.username.clone());
    let usual = if user == login.username { &login.password } else { crate::operator::PASSWORD };
    let password = settings.option("password").unwrap_or_else(|| usual.to_owned());
    let mechanism = settings.option("mechanism").unwrap_or_else(|| "PLAIN".to_owned());
    let response = if mechanism == "AMQPLAIN" {
        let field = |key: &str, value: &str| {
            [&[key.len() as u8], key.as_bytes(), b"S", &(value.len() as u32).to_be_bytes(), value.as_bytes()].concat()
        };
        [field("LOGIN", &user), field("PASSWORD", &password)].concat()
    } else {
        format!("\0{user}\0{password}").into_bytes()
    };
    let mut capabilities = FieldTable::default();
    for name in ["authentication_failure_close", "consumer_cancel_notify"] {
        capabilities.insert(name.into(), AMQPValue::Boolean(!settings.flag("no-capabilities")));
    }
    let mut client_properties = FieldTable::default();
    client_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    method!(Connection connection::StartOk {
        client_properties,
        mechanism: mechanism.into(),
        response: response.into(),
        locale: "en_US".into(),
    })
}

fn offer(start: &connection::Start, tune: &connection::Tune) -> [String; 3] {
    let capabilities = match start.server_properties.inner().get("capabilities") {
        Some(AMQPValue::FieldTable(table)) => show_table(table),
        other => format!("{other:?}"),
    };
    let mechanisms = start.mechanisms.to_string();
    let mechanisms: BTreeSet<_> = mechanisms.split(' ').collect();
    [
        format!("start {}.{} {} {mechanisms:?}", start.version_major, start.version_minor, start.locales),
        format!("capabilities {capabilities}"),
        format!("tune channel-max={} frame-max={} heartbeat={}", tune.channel_max, tune.frame_max, tune.heartbeat),
    ]
}
