//! The messages of a stream, in chunks and segments, and their retention.

use std::collections::VecDeque;
use std::rc::Rc;

use super::stored;
use crate::engine::clock::{Micros, NEVER};
use crate::engine::message::Message;

/// About what RabbitMQ writes for each chunk, and for each message beside its properties and body.
const CHUNK_OVERHEAD: usize = 80;
const MESSAGE_OVERHEAD: usize = 64;
/// A segment is full at this many chunks, whatever their size.
const MAX_CHUNKS: usize = 256_000;

pub(super) struct Record {
    pub(super) offset: u64,
    pub(super) message: Rc<Message>,
    pub(super) filter_value: Option<Box<[u8]>>,
    /// The offset at which its chunk starts. Messages that arrive at the same moment share one.
    pub(super) chunk: u64,
    /// When that was.
    at: Micros,
}

#[derive(Default)]
struct Segment {
    records: usize,
    chunks: usize,
    bytes: usize,
}

pub(super) struct Retention {
    pub(super) max_bytes: usize,
    pub(super) max_age: Micros,
    pub(super) segment_bytes: usize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_bytes: usize::MAX, max_age: NEVER, segment_bytes: usize::MAX }
    }
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) retention: Retention,
    records: VecDeque<Record>,
    segments: VecDeque<Segment>,
    next_offset: u64,
    /// The size of all segments, and of the bodies alone.
    stored_bytes: usize,
    body_bytes: usize,
}

impl Log {
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    pub(super) fn next_offset(&self) -> u64 {
        self.next_offset
    }

    pub(super) fn last_chunk(&self) -> u64 {
        self.records.back().map_or(0, |record| record.chunk)
    }

    /// The first offset that was written at `time` or later.
    pub(super) fn offset_at(&self, time: Micros) -> u64 {
        let index = self.records.partition_point(|record| record.at < time);
        self.records.get(index).map_or(self.next_offset, |record| record.offset)
    }

    /// The records that are left from `offset` on.
    pub(super) fn from(&self, offset: u64) -> impl Iterator<Item = &Record> {
        self.records.range(self.records.partition_point(|record| record.offset < offset)..)
    }

    pub(super) fn has_old_segments(&self) -> bool {
        self.segments.len() > 1
    }

    /// True if the message began a segment, which is when retention is applied.
    pub(super) fn append(&mut self, message: &Message, now: Micros) -> bool {
        let open_chunk = self.records.back().filter(|last| last.at == now).map(|last| last.chunk);
        let is_full = |segment: &Segment| segment.bytes >= self.retention.segment_bytes || segment.chunks >= MAX_CHUNKS;
        let begins_segment = open_chunk.is_none() && self.segments.back().is_none_or(is_full);
        if begins_segment {
            // RabbitMQ spends an offset on its own bookkeeping at the start of each later segment.
            self.next_offset += u64::from(!self.segments.is_empty());
            self.segments.push_back(Segment::default());
        }
        let offset = self.next_offset;
        self.next_offset += 1;
        let mut size = MESSAGE_OVERHEAD + message.head.raw_properties().len() + message.body.len();
        if let Some(segment) = self.segments.back_mut() {
            if open_chunk.is_none() {
                size += CHUNK_OVERHEAD;
                segment.chunks += 1;
            }
            segment.records += 1;
            segment.bytes += size;
        }
        self.stored_bytes += size;
        self.body_bytes += message.body.len();
        self.records.push_back(Record {
            offset,
            message: stored::as_stored(message, offset),
            filter_value: stored::filter_value(message),
            chunk: open_chunk.unwrap_or(offset),
            at: now,
        });
        begins_segment
    }

    /// Removes whole segments that are too old or too many, but never the one that is being written.
    pub(super) fn trim(&mut self, now: Micros, mut on_removed: impl FnMut(&Message)) {
        while self.has_old_segments() && self.should_drop_oldest(now) {
            let Some(segment) = self.segments.pop_front() else { break };
            self.stored_bytes -= segment.bytes;
            for record in self.records.drain(..segment.records) {
                self.body_bytes -= record.message.body.len();
                on_removed(&record.message);
            }
        }
    }

    fn should_drop_oldest(&self, now: Micros) -> bool {
        let Some(oldest) = self.segments.front() else { return false };
        let last_written = self.records[oldest.records - 1].at;
        let is_too_old = now.saturating_sub(last_written) > self.retention.max_age;
        is_too_old || self.stored_bytes > self.retention.max_bytes
    }
}
