//! Confirmed publishing from pre-encoded frames.

use crate::body::{FIRST_ID, ID_DIGITS, ORDER_SIZE, order_json, write_id};
use crate::connection::{CHANNEL, Connection};
use crate::wire::{BASIC_ACK, BODY, FRAME_MAX, FRAME_OVERHEAD, FRAME_PREFIX, Fields, Frame, HEADER, METHOD, field};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::io::Write;

const WRITE_SIZE: usize = 128 * 1024;

/// Publishes the first `count` orders to a queue, persistent, and waits for their confirms.
pub fn fill(port: u16, queue: &str, count: u64) -> Result<()> {
    let template = Template::new("", queue, &order_json(ORDER_SIZE)?, true)?;
    let mut publisher = Publisher::open(port)?;
    publisher.publish(&[template], count, 5_000)?;
    publisher.connection.close()
}

/// All frames of one publish, and where in them the id goes.
pub(crate) struct Template {
    frames: Vec<u8>,
    id_offset: usize,
}

impl Template {
    pub(crate) fn new(exchange: &str, key: &str, body: &[u8], persistent: bool) -> Result<Self> {
        let mut frames = Fields::method((60, 40)).short(0).text(exchange)?.text(key)?.octet(0).frame(METHOD, CHANNEL);
        let content_type_and_delivery_mode = 0x9000;
        let header = Fields::default().short(60).short(0).long_long(body.len() as u64);
        let header = header.short(content_type_and_delivery_mode).text("application/json")?;
        frames.extend(header.octet(if persistent { 2 } else { 1 }).frame(HEADER, CHANNEL));
        let id_offset = frames.len() + FRAME_PREFIX + ID_DIGITS.start;
        for part in body.chunks(FRAME_MAX - FRAME_OVERHEAD) {
            frames.extend(Fields::default().bytes(part).frame(BODY, CHANNEL));
        }
        Ok(Self { frames, id_offset })
    }

    fn stamp(&self, id: u64, out: &mut Vec<u8>) {
        let id_offset = out.len() + self.id_offset;
        out.extend_from_slice(&self.frames);
        write_id(&mut out[id_offset..][..ID_DIGITS.len()], id);
    }
}

/// Which publishes are confirmed. Confirms from different queues overtake each other.
#[derive(Default)]
struct Confirms {
    prefix: u64,
    ahead: BTreeSet<u64>,
}

impl Confirms {
    fn add(&mut self, tag: u64, multiple: bool) {
        if multiple || tag == self.prefix + 1 {
            self.prefix = self.prefix.max(tag);
        } else {
            self.ahead.insert(tag);
        }
        while let Some(&first) = self.ahead.first().filter(|&&first| first <= self.prefix + 1) {
            self.prefix = self.prefix.max(first);
            self.ahead.pop_first();
        }
    }

    fn count(&self) -> u64 {
        self.prefix + self.ahead.len() as u64
    }
}

pub(crate) struct Publisher {
    pub(crate) connection: Connection,
}

impl Publisher {
    pub(crate) fn open(port: u16) -> Result<Self> {
        let mut connection = Connection::open(port)?;
        connection.call(Fields::method((85, 10)).octet(0), (85, 11))?;
        Ok(Self { connection })
    }

    /// Publishes `count` messages, the templates in turn, with at most `window` unconfirmed.
    pub(crate) fn publish(&mut self, templates: &[Template], count: u64, window: u64) -> Result<()> {
        let mut confirms = Confirms::default();
        let mut templates = templates.iter().cycle();
        let mut out = Vec::new();
        let mut sent = 0;
        while confirms.count() < count {
            let limit = count.min(confirms.count() + window);
            for (index, template) in (sent..limit).zip(&mut templates) {
                template.stamp(FIRST_ID + index, &mut out);
                if out.len() >= WRITE_SIZE || index + 1 == limit {
                    self.connection.socket.write_all(&out)?;
                    out.clear();
                }
            }
            sent = limit;
            self.read_confirms(&mut confirms, sent)?;
        }
        Ok(())
    }

    fn read_confirms(&mut self, confirms: &mut Confirms, sent: u64) -> Result<()> {
        let Connection { socket, inbox } = &mut self.connection;
        inbox.refill(socket)?;
        while let Some(frame) = inbox.next()? {
            if let Frame::Method(method, arguments) = frame {
                ensure!(method == BASIC_ACK, "the broker answered a publish with method {method:?}");
                let (tag, [flags]) = (u64::from_be_bytes(field(arguments, 0)?), field(arguments, 8)?);
                ensure!((1..=sent).contains(&tag), "the broker confirmed publish {tag} of {sent}");
                confirms.add(tag, flags & 1 == 1);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn confirms_out_of_order_are_counted_once() {
        let mut confirms = Confirms::default();
        let counts = [(3, false), (6, false), (1, false), (4, true), (5, false)].map(|(tag, multiple)| {
            confirms.add(tag, multiple);
            confirms.count()
        });
        assert_eq!(counts, [1, 2, 3, 5, 6]);
        assert!(confirms.ahead.is_empty());
    }
}
