//! Consuming with one acknowledgement for each read from the socket.

use crate::body::{ORDER_SIZE, Tally, read_id};
use crate::connection::{CHANNEL, Connection};
use crate::wire::{BASIC_ACK, BASIC_DELIVER, Fields, Frame, after_text, field};
use anyhow::{Result, ensure};

/// Empties a queue, and fails unless it held the first `count` orders, each once and of the usual size.
pub fn drain(port: u16, queue: &str, count: u64) -> Result<()> {
    let mut connection = Connection::open(port)?;
    let depth = connection.queue_depth(queue)?;
    ensure!(u64::from(depth) == count, "{depth} of {count} messages arrived");
    subscribe(&mut connection, &[queue], 2_000)?;
    consume(&mut connection, count, ORDER_SIZE)?;
    connection.close()
}

/// Starts a consumer on each queue. Only one queue may hold messages already.
pub(crate) fn subscribe(connection: &mut Connection, queues: &[impl AsRef<str>], prefetch: u16) -> Result<()> {
    connection.call(Fields::method((60, 10)).long(0).short(prefetch).octet(0), (60, 11))?;
    for (index, queue) in queues.iter().enumerate() {
        let consume = Fields::method((60, 20)).short(0).text(queue.as_ref())?.text(&format!("c{index}"))?;
        connection.call(consume.octet(0).empty_table(), (60, 21))?;
    }
    Ok(())
}

/// Takes and acknowledges the first `count` messages, and fails unless each came once with `size` bytes.
pub(crate) fn consume(connection: &mut Connection, count: u64, size: usize) -> Result<()> {
    let mut tally = Tally::default();
    let (mut tag, mut id, mut missing) = (0, 0, 0);
    loop {
        let mut whole = None;
        while let Some(frame) = connection.inbox.next()? {
            match frame {
                Frame::Method(method, arguments) => {
                    ensure!(method == BASIC_DELIVER, "the broker sent a consumer method {method:?}");
                    tag = u64::from_be_bytes(field(arguments, after_text(arguments, 0)?)?);
                }
                Frame::Header { body_size } => {
                    ensure!(body_size == size as u64, "a body has {body_size} bytes instead of {size}");
                    missing = size;
                }
                Frame::Body(part) => {
                    ensure!(part.len() <= missing, "a body is longer than its header says");
                    if missing == size {
                        id = read_id(part)?;
                    }
                    missing -= part.len();
                    if missing == 0 {
                        tally.add(id);
                        whole = Some(tag);
                    }
                }
                Frame::Heartbeat => {}
            }
        }
        if let Some(tag) = whole {
            let multiple = 1;
            connection.send(CHANNEL, Fields::method(BASIC_ACK).long_long(tag).octet(multiple))?;
        }
        if tally.count >= count {
            return tally.verify(count);
        }
        let arrived = |error: anyhow::Error| error.context(format!("{} of {count} messages arrived", tally.count));
        connection.inbox.refill(&connection.socket).map_err(arrived)?;
    }
}
