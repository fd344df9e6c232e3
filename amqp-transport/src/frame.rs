//! The framing of AMQP 0-9-1, and the few methods that a message channel needs.
//!
//! A frame is a type, a channel number and a size, then that many bytes of payload, then an end octet.

use bytes::{Buf, BufMut};

use crate::BrokerError;

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;
pub(crate) const END: u8 = 0xCE;

/// The bytes before the payload.
pub(crate) const START_SIZE: usize = 7;
/// All the bytes of a frame that are not payload.
pub(crate) const OVERHEAD: usize = START_SIZE + 1;
/// A content header has a class, a weight and the body's size before the properties.
pub(crate) const BEFORE_PROPERTIES: usize = 12;
/// The broker may deliver a content header that is larger than the agreed frame size, so this only bounds memory.
const MAX_PAYLOAD: usize = 16 << 20;

/// A method's class in the upper half, and its number within that class in the lower.
pub(crate) mod method {
    const fn id(class: u32, method: u32) -> u32 {
        class << 16 | method
    }

    pub(crate) const CONNECTION_CLOSE: u32 = id(10, 50);
    pub(crate) const CONNECTION_CLOSE_OK: u32 = id(10, 51);
    pub(crate) const CONNECTION_START: u32 = id(10, 10);
    pub(crate) const CONNECTION_BLOCKED: u32 = id(10, 60);
    pub(crate) const CONNECTION_UNBLOCKED: u32 = id(10, 61);
    pub(crate) const CHANNEL_OPEN: u32 = id(20, 10);
    pub(crate) const CHANNEL_OPEN_OK: u32 = id(20, 11);
    pub(crate) const CHANNEL_CLOSE: u32 = id(20, 40);
    pub(crate) const CHANNEL_CLOSE_OK: u32 = id(20, 41);
    pub(crate) const QUEUE_DECLARE: u32 = id(50, 10);
    pub(crate) const QUEUE_DECLARE_OK: u32 = id(50, 11);
    pub(crate) const QOS: u32 = id(60, 10);
    pub(crate) const QOS_OK: u32 = id(60, 11);
    pub(crate) const CONSUME: u32 = id(60, 20);
    pub(crate) const CONSUME_OK: u32 = id(60, 21);
    pub(crate) const CANCEL: u32 = id(60, 30);
    pub(crate) const CANCEL_OK: u32 = id(60, 31);
    pub(crate) const PUBLISH: u32 = id(60, 40);
    pub(crate) const RETURN: u32 = id(60, 50);
    pub(crate) const DELIVER: u32 = id(60, 60);
    pub(crate) const GET: u32 = id(60, 70);
    pub(crate) const GET_OK: u32 = id(60, 71);
    pub(crate) const GET_EMPTY: u32 = id(60, 72);
    pub(crate) const ACK: u32 = id(60, 80);
    pub(crate) const REJECT: u32 = id(60, 90);
    pub(crate) const NACK: u32 = id(60, 120);
    pub(crate) const CONFIRM_SELECT: u32 = id(85, 10);
    pub(crate) const TX_SELECT: u32 = id(90, 10);
    pub(crate) const TX_SELECT_OK: u32 = id(90, 11);
    pub(crate) const TX_COMMIT: u32 = id(90, 20);
    pub(crate) const TX_COMMIT_OK: u32 = id(90, 21);
    pub(crate) const TX_ROLLBACK: u32 = id(90, 30);
    pub(crate) const TX_ROLLBACK_OK: u32 = id(90, 31);
}

/// Bytes that break the protocol. The connection cannot go on after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("the peer does not speak AMQP 0-9-1 here: check the port and TLS")]
    NotAmqp,
    #[error("the broker sent a malformed frame")]
    Frame,
}

impl From<bytes::TryGetError> for Malformed {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Frame
    }
}

/// What the first bytes of a frame say.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameStart {
    pub(crate) kind: u8,
    pub(crate) channel: u16,
    pub(crate) payload_size: usize,
}

impl FrameStart {
    /// `None` until enough bytes have come.
    pub(crate) fn read(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let Some(mut start) = bytes.get(..START_SIZE) else { return Ok(None) };
        let start = Self { kind: start.get_u8(), channel: start.get_u16(), payload_size: start.get_u32() as usize };
        if !matches!(start.kind, METHOD | HEADER | BODY | HEARTBEAT) || start.payload_size > MAX_PAYLOAD {
            return Err(Malformed::NotAmqp);
        }
        Ok(Some(start))
    }

    pub(crate) fn frame_size(self) -> usize {
        self.payload_size + OVERHEAD
    }

    pub(crate) fn to_bytes(self) -> [u8; START_SIZE] {
        let mut bytes = [self.kind; START_SIZE];
        bytes[1..3].copy_from_slice(&self.channel.to_be_bytes());
        bytes[3..].copy_from_slice(&(self.payload_size as u32).to_be_bytes());
        bytes
    }

    /// The payload of the whole `frame` that starts like this.
    pub(crate) fn payload(self, frame: &[u8]) -> &[u8] {
        &frame[START_SIZE..][..self.payload_size]
    }

    /// The method of the whole `frame` that starts like this, if it is a method frame.
    pub(crate) fn method(self, frame: &[u8]) -> Option<u32> {
        if self.kind == METHOD { self.payload(frame).try_get_u32().ok() } else { None }
    }
}

/// Appends a frame whose payload is `parts`, one after the other.
#[inline]
pub(crate) fn put_frame(out: &mut bytes::BytesMut, kind: u8, channel: u16, parts: &[&[u8]]) {
    let payload_size = parts.iter().map(|part| part.len()).sum();
    out.extend_from_slice(&FrameStart { kind, channel, payload_size }.to_bytes());
    for part in parts {
        out.extend_from_slice(part);
    }
    out.extend_from_slice(&[END]);
}

/// Takes a short string, which is a length of one byte and then bytes that need not be UTF-8.
pub(crate) fn take_short<'a>(fields: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let size = fields.try_get_u8()?;
    fields.split_off(..usize::from(size)).ok_or(Malformed::Frame)
}

/// Takes a short string that is only shown to people.
pub(crate) fn take_text(fields: &mut &[u8]) -> Result<String, Malformed> {
    Ok(String::from_utf8_lossy(take_short(fields)?).into_owned())
}

/// Appends a name as a short string. `what` is the word for it in an error.
pub(crate) fn put_name(out: &mut Vec<u8>, what: &str, name: &str) -> Result<(), BrokerError> {
    check_name(what, name)?;
    put_short(out, name.as_bytes());
    Ok(())
}

/// Appends a short string that is known to fit.
pub(crate) fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u8(bytes.len() as u8);
    out.extend_from_slice(bytes);
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), BrokerError> {
    match name_flaw(name) {
        Some(flaw) => Err(BrokerError::Invalid(format!("the {what} {flaw}"))),
        None => Ok(()),
    }
}

/// To the broker, an empty name means the queue that the channel declared last.
pub(crate) fn check_queue_name(name: &str) -> Result<(), BrokerError> {
    if name.is_empty() {
        return Err(BrokerError::Invalid("the queue name is empty".into()));
    }
    check_name("queue name", name)
}

/// Why `name` cannot be sent as the name of anything, in words that can follow "the queue name".
pub fn name_flaw(name: &str) -> Option<String> {
    if name.len() > 255 {
        Some(format!("is {} bytes long, over the limit of 255", name.len()))
    } else if name.contains('\0') {
        Some("has a NUL character".into())
    } else {
        None
    }
}

/// The broker closes the whole connection over a frame that is too large, so such a call is refused here.
pub(crate) fn check_arguments(arguments: &[u8], frame_max: usize) -> Result<(), BrokerError> {
    /// Room for the rest of a method frame: three names of 255 bytes and some flags.
    const REST_OF_FRAME: usize = 1024;
    if arguments.len() + REST_OF_FRAME > frame_max {
        return Err(BrokerError::Invalid(format!("the arguments are {} bytes, too many for a frame", arguments.len())));
    }
    Ok(())
}
