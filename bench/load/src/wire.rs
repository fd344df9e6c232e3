//! Frames and field encodings.

use anyhow::{Context, Result, bail, ensure};
use std::io::Read;

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const FRAME_PREFIX: usize = 7;
pub(crate) const FRAME_OVERHEAD: usize = FRAME_PREFIX + 1;
pub(crate) const FRAME_MAX: usize = 131_072;
const FRAME_END: u8 = 0xCE;

/// A class id and a method id.
pub(crate) type Method = (u16, u16);

pub(crate) const CONNECTION_CLOSE: Method = (10, 50);
pub(crate) const CHANNEL_CLOSE: Method = (20, 40);
pub(crate) const BASIC_DELIVER: Method = (60, 60);
pub(crate) const BASIC_ACK: Method = (60, 80);

/// A frame payload under construction.
#[derive(Default)]
pub(crate) struct Fields(Vec<u8>);

impl Fields {
    pub(crate) fn method((class, method): Method) -> Self {
        Self::default().short(class).short(method)
    }

    pub(crate) fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn octet(self, value: u8) -> Self {
        self.bytes(&[value])
    }

    pub(crate) fn short(self, value: u16) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn long(self, value: u32) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn long_long(self, value: u64) -> Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn text(self, text: &str) -> Result<Self> {
        let length = u8::try_from(text.len()).with_context(|| format!("`{text}` is longer than 255 bytes"))?;
        Ok(self.octet(length).bytes(text.as_bytes()))
    }

    pub(crate) fn empty_table(self) -> Self {
        self.long(0)
    }

    pub(crate) fn frame(&self, kind: u8, channel: u16) -> Vec<u8> {
        Self::default().octet(kind).short(channel).long(self.0.len() as u32).bytes(&self.0).octet(FRAME_END).0
    }
}

/// The `N` bytes at `offset` of a payload.
pub(crate) fn field<const N: usize>(payload: &[u8], offset: usize) -> Result<[u8; N]> {
    payload.get(offset..).and_then(<[u8]>::first_chunk).copied().context("the broker sent a truncated frame")
}

/// The offset of whatever follows the short string at `offset`.
pub(crate) fn after_text(payload: &[u8], offset: usize) -> Result<usize> {
    let [length] = field(payload, offset)?;
    Ok(offset + 1 + usize::from(length))
}

pub(crate) enum Frame<'a> {
    Method(Method, &'a [u8]),
    Header { body_size: u64 },
    Body(&'a [u8]),
    Heartbeat,
}

/// Bytes read from the broker, cut into frames where they lie.
pub(crate) struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; 4 * FRAME_MAX], start: 0, end: 0 }
    }

    /// Waits for more bytes. Call it only once `next` has run dry.
    pub(crate) fn refill(&mut self, mut socket: impl Read) -> Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let read = socket.read(&mut self.buffer[self.end..]).context("the broker stopped answering")?;
        ensure!(read > 0, "the broker hung up");
        self.end += read;
        Ok(())
    }

    /// The next whole frame. A close from the broker is an error.
    pub(crate) fn next(&mut self) -> Result<Option<Frame<'_>>> {
        let unread = &self.buffer[self.start..self.end];
        let Some(&[kind, _, _, size @ ..]) = unread.first_chunk::<FRAME_PREFIX>() else { return Ok(None) };
        let size = u32::from_be_bytes(size) as usize;
        ensure!(size <= FRAME_MAX, "the broker sent a frame of {size} bytes");
        let Some([payload @ .., end]) = unread.get(FRAME_PREFIX..size + FRAME_OVERHEAD) else { return Ok(None) };
        ensure!(*end == FRAME_END, "the broker sent a frame with no end marker");
        self.start += size + FRAME_OVERHEAD;
        Ok(Some(match kind {
            METHOD => method_frame(payload)?,
            HEADER => Frame::Header { body_size: u64::from_be_bytes(field(payload, 4)?) },
            BODY => Frame::Body(payload),
            _ => Frame::Heartbeat,
        }))
    }
}

fn method_frame(payload: &[u8]) -> Result<Frame<'_>> {
    let method = (u16::from_be_bytes(field(payload, 0)?), u16::from_be_bytes(field(payload, 2)?));
    let arguments = &payload[4..];
    if method == CONNECTION_CLOSE || method == CHANNEL_CLOSE {
        let code = u16::from_be_bytes(field(arguments, 0)?);
        let reason = arguments.get(3..after_text(arguments, 2)?).unwrap_or_default();
        bail!("the broker closed with {code}: {}", String::from_utf8_lossy(reason));
    }
    Ok(Frame::Method(method, arguments))
}
