//! Takes the carrier off the content headers that lapin writes, and turns confirms on behind its back.

use super::{CARRIER_START, CONTENT_START, FRAME_END, FRAME_HEADER, FRAME_METHOD, FRAME_START, payload_size};

const PROTOCOL_HEADER: usize = 8;
const UNTIL_PROPERTIES: usize = FRAME_START + CONTENT_START + CARRIER_START;

/// lapin's writes may end anywhere in a frame, so this keeps its place between them.
pub(crate) struct Outbound {
    /// The first bytes of the next frame.
    start: Vec<u8>,
    /// Bytes of the current frame that pass unchanged.
    passing: usize,
    /// Frames of our own, for the next gap between two of lapin's.
    inserted: Vec<u8>,
}

impl Default for Outbound {
    fn default() -> Self {
        Self { start: Vec::with_capacity(UNTIL_PROPERTIES), passing: PROTOCOL_HEADER, inserted: Vec::new() }
    }
}

impl Outbound {
    /// Sends `confirm.select`, with no-wait set, before the next frame.
    pub(crate) fn select_confirms(&mut self, channel: u16) {
        let [high, low] = channel.to_be_bytes();
        self.inserted.extend_from_slice(&[FRAME_METHOD, high, low, 0, 0, 0, 5, 0, 85, 0, 10, 1, FRAME_END]);
    }

    pub(crate) fn rewrite(&mut self, mut input: &[u8], out: &mut Vec<u8>) {
        loop {
            let (passed, rest) = input.split_at(self.passing.min(input.len()));
            out.extend_from_slice(passed);
            self.passing -= passed.len();
            let Some(&kind) = self.start.first().or(rest.first()) else { return };

            let needed = if kind == FRAME_HEADER { UNTIL_PROPERTIES } else { FRAME_START };
            let (more, rest) = rest.split_at((needed - self.start.len()).min(rest.len()));
            self.start.extend_from_slice(more);
            input = rest;
            let Some(start) = self.start.first_chunk().filter(|_| self.start.len() == needed) else { return };

            let size = payload_size(start);
            out.append(&mut self.inserted);
            self.passing = (FRAME_START + size + 1).saturating_sub(needed);
            if kind == FRAME_HEADER {
                out.extend_from_slice(&self.start[..3]);
                out.extend_from_slice(&(size.saturating_sub(CARRIER_START) as u32).to_be_bytes());
                out.extend_from_slice(&self.start[FRAME_START..FRAME_START + CONTENT_START]);
            } else {
                out.extend_from_slice(&self.start);
            }
            self.start.clear();
        }
    }
}
