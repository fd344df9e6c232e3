//! A published message, shared by every queue that holds it.

use std::cell::Cell;
use std::num::IntErrorKind;
use std::rc::Rc;

use bytes::Bytes;

use super::clock::{Micros, NEVER, from_millis};
use super::dead_letter::Death;
use super::memory::Memory;
use super::vhost::text;
use crate::Table;
use crate::wire::properties::{Field, RawProperties};
use crate::wire::{Failure, Reader, Result, Writer, table};

/// Ten years: the longest TTL or expiry that RabbitMQ takes.
const MAX_EXPIRY_MILLIS: i64 = 315_360_000_000;

/// The exchange, routing key and properties of a message, as on the wire, in one allocation.
#[derive(Clone)]
pub(crate) struct Head {
    bytes: Vec<u8>,
    address_len: u16,
}

impl Head {
    /// `address` is the exchange and the routing key, as two short strings.
    #[inline]
    pub(crate) fn new(address: &[u8], properties: &[u8]) -> Self {
        Self { bytes: [address, properties].concat(), address_len: address.len() as u16 }
    }

    pub(crate) fn encode(exchange: &[u8], routing_key: &[u8], properties: &RawProperties<'_>) -> Self {
        let mut bytes = Vec::new();
        let address_len = bytes.short(exchange).short(routing_key).len() as u16;
        properties.encode(&mut bytes);
        Self { bytes, address_len }
    }

    #[inline]
    pub(crate) fn address(&self) -> &[u8] {
        &self.bytes[..self.address_len.into()]
    }

    #[inline]
    pub(crate) fn exchange(&self) -> &[u8] {
        Reader(self.address()).short_bytes().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn routing_key(&self) -> &[u8] {
        self.address().get(self.exchange().len() + 2..).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn raw_properties(&self) -> &[u8] {
        &self.bytes[self.address_len.into()..]
    }

    /// The properties of a head that was checked when it was published.
    pub(crate) fn properties(&self) -> RawProperties<'_> {
        RawProperties::parse(self.raw_properties()).unwrap_or_default()
    }

    pub(crate) fn decode(&self, body: Bytes) -> crate::Message {
        crate::Message {
            exchange: text(self.exchange()).into(),
            routing_key: text(self.routing_key()).into(),
            properties: self.properties().decode(),
            body,
        }
    }

    pub(crate) fn with_properties(&self, properties: &RawProperties<'_>) -> Self {
        Self::encode(self.exchange(), self.routing_key(), properties)
    }

    pub(crate) fn with_headers(&self, remove: &[&str], set: &Table) -> Self {
        let properties = self.properties();
        let headers = table::rewrite(properties.headers(), remove, set);
        self.with_properties(&properties.with(Field::Headers, Some(&headers)))
    }
}

/// What few messages have, kept apart so that the others stay small.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    pub(crate) cc: Vec<Box<[u8]>>,
    pub(crate) bcc: Vec<Box<[u8]>>,
    /// Newest first.
    pub(crate) deaths: Vec<Death>,
    /// Rejections and closed channels in quorum queues. The next quorum queue shows this as a delivery count.
    pub(crate) quorum_failures: u32,
}

/// What queues need to know of a message's properties.
#[derive(Clone)]
pub(crate) struct Traits {
    pub(crate) ttl: Micros,
    pub(crate) priority: Option<u8>,
    pub(crate) persistent: bool,
    pub(crate) extras: Option<Box<Extras>>,
}

impl Traits {
    /// The keys of the `CC` and `BCC` headers.
    #[inline]
    pub(crate) fn copy_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.extras.iter().flat_map(|extras| extras.cc.iter().chain(&extras.bcc)).map(|key| &**key)
    }

    #[inline]
    pub(crate) fn read(properties: &RawProperties<'_>) -> Result<Self> {
        let mut traits = Self {
            ttl: properties.get(Field::Expiration).map_or(Ok(NEVER), parse_expiration)?,
            priority: properties.byte(Field::Priority),
            persistent: properties.byte(Field::DeliveryMode) == Some(2),
            extras: None,
        };
        table::check(properties.headers())?;
        for (key, value) in table::entries(properties.headers()) {
            if matches!(key, b"CC" | b"BCC") {
                let keys = value.strings().ok_or_else(|| {
                    let (key, found) = (key.escape_ascii(), value.decode().type_name());
                    Failure::precondition(format!("invalid message: {{unacceptable_type_in_header,\"{key}\",{found}}}"))
                })?;
                let extras = traits.extras.get_or_insert_default();
                if key == b"CC" { &mut extras.cc } else { &mut extras.bcc }.extend(keys.map(Box::from));
            }
        }
        Ok(traits)
    }
}

/// Checks a TTL or expiry. The error is worded as RabbitMQ's is.
pub(crate) fn check_expiry(millis: i64) -> std::result::Result<Micros, String> {
    match millis {
        ..0 => Err(format!("{{value_negative,{millis}}}")),
        0..=MAX_EXPIRY_MILLIS => Ok(from_millis(millis.unsigned_abs())),
        _ => Err(format!("{{value_too_large,{millis}}}")),
    }
}

fn parse_expiration(bytes: &[u8]) -> Result<Micros> {
    let text = String::from_utf8_lossy(bytes);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let leftover = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    match text.parse::<i64>() {
        Ok(millis) => check_expiry(millis),
        Err(_) if leftover.len() == unsigned.len() => Err("no_integer".into()),
        Err(_) if !leftover.is_empty() => Err(format!("{{leftover_string,{leftover:?}}}")),
        Err(error) if *error.kind() == IntErrorKind::NegOverflow => Err(format!("{{value_negative,{text}}}")),
        Err(_) => Err(format!("{{value_too_large,{text}}}")),
    }
    .map_err(|error| Failure::precondition(format!("invalid expiration '{text}': {error}")))
}

pub(crate) struct Message {
    pub(crate) serial: u64,
    pub(crate) head: Head,
    pub(crate) body: Bytes,
    pub(crate) traits: Traits,
    charged: Cell<usize>,
    memory: Memory,
}

impl Message {
    #[inline]
    pub(crate) fn new(serial: u64, head: Head, body: Bytes, traits: Traits, memory: &Memory) -> Rc<Self> {
        let message = Rc::new(Self { serial, head, body, traits, charged: Cell::new(0), memory: memory.clone() });
        message.charge(size_of::<Self>() + message.head.bytes.len() + message.body.len());
        message
    }

    #[inline]
    pub(crate) fn quorum_failures(&self) -> u32 {
        self.traits.extras.as_ref().map_or(0, |extras| extras.quorum_failures)
    }

    /// A copy that remembers one more failure in a quorum queue.
    pub(crate) fn with_quorum_failure(&self) -> Rc<Self> {
        let mut extras = self.traits.extras.clone().unwrap_or_default();
        extras.quorum_failures = extras.quorum_failures.saturating_add(1);
        self.derive(self.head.clone(), Traits { extras: Some(extras), ..self.traits })
    }

    /// The same message under another head, sharing the body.
    pub(crate) fn derive(&self, head: Head, traits: Traits) -> Rc<Self> {
        Self::new(self.serial, head, self.body.clone(), traits, &self.memory)
    }

    /// Counts `bytes` against the memory limit for as long as the message lives.
    #[inline]
    pub(crate) fn charge(&self, bytes: usize) {
        self.charged.update(|charged| charged + bytes);
        self.memory.charge(bytes);
    }

    /// The routing key, then those of the `CC` and `BCC` headers.
    #[inline]
    pub(crate) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(self.head.routing_key()).chain(self.traits.copy_keys())
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        self.memory.release(self.charged.get(), &mut self.body);
    }
}
