//! Moves the properties from the start of each body that lapin writes to its content header, turns confirms on
//! behind lapin's back, and drops what it writes to a closed channel.

use std::collections::BTreeSet;

use super::{CONTENT_START, FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_METHOD, FRAME_START, payload_size};

const PROTOCOL_HEADER: usize = 8;
/// A content header frame without properties.
const BARE_HEADER: usize = FRAME_START + CONTENT_START + 3;
/// What says how long the properties are.
const SIZE: usize = 4;
/// The class and the method, as they start a method frame.
const CHANNEL_OPEN: &[u8] = &[0, 20, 0, 10];
const CHANNEL_CLOSE_OK: &[u8] = &[0, 20, 0, 41];

/// lapin's writes may end anywhere in a frame, so this keeps its place between them.
pub(crate) struct Outbound {
    /// The first bytes of the next frame.
    start: Vec<u8>,
    /// The content header that waits for its properties.
    header: Option<[u8; BARE_HEADER]>,
    /// Bytes that pass unchanged.
    passing: usize,
    /// The start of the frame for the body that follows the properties which are passing.
    body: Option<[u8; FRAME_START]>,
    /// Frames of our own, for the gap before lapin's next method.
    inserted: Vec<u8>,
    /// Channels that the broker has closed. lapin can let a frame in behind its `close-ok`, and for that the broker
    /// would close the connection.
    closed: BTreeSet<u16>,
    /// Whether the bytes that are passing are dropped instead.
    drops: bool,
}

impl Default for Outbound {
    fn default() -> Self {
        Self {
            start: Vec::new(),
            header: None,
            passing: PROTOCOL_HEADER,
            body: None,
            inserted: Vec::new(),
            closed: BTreeSet::new(),
            drops: false,
        }
    }
}

impl Outbound {
    /// Sends `confirm.select`, with no-wait set, before the next method.
    pub(crate) fn select_confirms(&mut self, channel: u16) {
        let [high, low] = channel.to_be_bytes();
        self.inserted.extend_from_slice(&[FRAME_METHOD, high, low, 0, 0, 0, 5, 0, 85, 0, 10, 1, FRAME_END]);
    }

    pub(crate) fn rewrite(&mut self, mut input: &[u8], out: &mut Vec<u8>) {
        while !input.is_empty() {
            let count = if self.passing > 0 { self.pass(input, out) } else { self.gather(input, out) };
            input = &input[count..];
        }
    }

    /// Returns how many bytes it took.
    fn pass(&mut self, input: &[u8], out: &mut Vec<u8>) -> usize {
        let count = self.passing.min(input.len());
        if !self.drops {
            out.extend_from_slice(&input[..count]);
        }
        self.passing -= count;
        if let Some(body) = self.body.take_if(|_| self.passing == 0) {
            out.push(FRAME_END);
            out.extend_from_slice(&body);
            self.passing = payload_size(&body) + 1;
        }
        count
    }

    /// Collects as much of a frame as decides what becomes of it. Returns how many bytes it took.
    fn gather(&mut self, input: &[u8], out: &mut Vec<u8>) -> usize {
        let needed = match self.start.first().or(input.first()) {
            Some(&FRAME_METHOD) => FRAME_START + CHANNEL_OPEN.len(),
            Some(&FRAME_HEADER) => BARE_HEADER,
            Some(&FRAME_BODY) if self.header.is_some() => FRAME_START + SIZE,
            _ => FRAME_START,
        };
        let count = (needed - self.start.len()).min(input.len());
        self.start.extend_from_slice(&input[..count]);
        if self.start.len() == needed {
            self.begin_frame(out);
            self.start.clear();
        }
        count
    }

    /// It cannot fail on what `encode_content` made, since properties that would not fit one frame are refused.
    fn begin_frame(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let (start, rest) = self.start.split_first_chunk::<FRAME_START>()?;
        let channel = u16::from_be_bytes([start[1], start[2]]);
        self.drops = match (start[0], rest) {
            (FRAME_METHOD, CHANNEL_OPEN) => {
                self.closed.remove(&channel);
                false
            }
            (FRAME_METHOD, CHANNEL_CLOSE_OK) => !self.closed.insert(channel),
            _ => self.closed.contains(&channel),
        };
        self.passing = (payload_size(start) + 1).checked_sub(rest.len())?;
        // A header is left without a body where lapin has dropped the frames of a closed channel.
        match (start[0], self.header.take()) {
            _ if self.drops => {}
            (FRAME_HEADER, _) => self.header = self.start.first_chunk().copied(),
            (FRAME_BODY, Some(header)) => {
                let properties = u32::from_be_bytes(*rest.first_chunk()?) as usize;
                let (class, carried) = header[FRAME_START..].split_first_chunk::<4>()?;
                let body_size = u64::from_be_bytes(*carried.first_chunk()?).checked_sub((SIZE + properties) as u64)?;
                out.extend_from_slice(&resized(header.first_chunk()?, CONTENT_START + properties));
                out.extend_from_slice(class);
                out.extend_from_slice(&body_size.to_be_bytes());
                let body_here = payload_size(start).checked_sub(SIZE + properties)?;
                self.body = (body_here > 0).then(|| resized(start, body_here));
                // Without a body, the end of this frame ends the header.
                self.passing = properties + usize::from(body_here == 0);
            }
            (kind, _) => {
                if kind == FRAME_METHOD {
                    out.append(&mut self.inserted);
                }
                out.extend_from_slice(&self.start);
            }
        }
        Some(())
    }
}

fn resized(start: &[u8; FRAME_START], payload_size: usize) -> [u8; FRAME_START] {
    let mut start = *start;
    start[3..].copy_from_slice(&(payload_size as u32).to_be_bytes());
    start
}
