//! Streams, as an AMQP 0-9-1 client sees them: a log that each consumer reads for itself.

mod log;
mod reader;
mod stored;

use std::rc::Rc;

use slotmap::SecondaryMap;

use self::log::{Log, Record, Retention};
use self::reader::Reader;
pub(super) use self::reader::Start;
pub(crate) use self::stored::check_fits_stream;
use super::consumers::Terms;
use super::{
    Combine, Common, Conditions, Delivery, Description, Entry, Outcome, QueueTimer, QueueType, Sender, Subscription,
};
use crate::engine::ConsumerId;
use crate::engine::clock::{Micros, NEVER, TimerKey};
use crate::engine::context::Context;
use crate::engine::message::Message;
use crate::wire::{ConnectionError, Failure, Result};
use crate::{Setting, Step};

const SEGMENT_SIZE: &str = "stream-max-segment-size-bytes";
pub(crate) const MAX_SEGMENT_BYTES: i64 = 3_000_000_000;
const DEFAULT_SEGMENT_BYTES: i64 = 500_000_000;
/// How often the age of old segments is looked at, when no new one is begun.
const RETENTION_INTERVAL: Micros = 3_600_000_000;

pub(super) static DESCRIPTION: Description = Description {
    module: "rabbit_stream_queue",
    is_replicated: true,
    unsupported_policy_keys: &[
        "dead-letter-exchange",
        "dead-letter-routing-key",
        "dead-letter-strategy",
        "delivery-limit",
        "expires",
        "max-in-memory-bytes",
        "max-in-memory-length",
        "max-length",
        "message-ttl",
        "overflow",
        "queue-master-locator",
        "queue-mode",
        "target-group-size",
    ],
    settings: &[
        ("consumer-timeout", Combine::Smaller),
        ("max-age", Combine::Imposed),
        ("max-length-bytes", Combine::Imposed),
        (SEGMENT_SIZE, Combine::Imposed),
    ],
    create: |_, _| Box::new(Stream::default()),
};

/// Reads an age in RabbitMQ's notation: a positive number and one of `Y`, `M`, `D`, `h`, `m` and `s`.
pub(crate) fn parse_age(text: &str) -> Option<Micros> {
    const DAY: u64 = 24 * 3600;
    let (count, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit())?);
    let seconds = match unit {
        "Y" => 365 * DAY,
        "M" => 30 * DAY,
        "D" => DAY,
        "h" => 3600,
        "m" => 60,
        "s" => 1,
        _ => return None,
    };
    let count: u64 = count.parse().ok()?;
    (count > 0).then(|| count.saturating_mul(seconds * 1_000_000))
}

#[derive(Default)]
struct Stream {
    log: Log,
    readers: SecondaryMap<ConsumerId, Reader>,
    retention_timer: Option<TimerKey>,
    /// As it was when the stream was declared. No later policy changes it.
    segment_size: Option<Setting>,
}

impl Stream {
    fn apply_retention(&mut self, queue: &Common, cx: &mut Context) {
        self.log.trim(cx.clock.now, |message| queue.record(message, || Step::Trimmed, cx));
        cx.clock.timers.cancel(&mut self.retention_timer);
        if self.log.has_old_segments() && self.log.retention.max_age != NEVER {
            let at = cx.clock.after(RETENTION_INTERVAL);
            self.retention_timer = Some(cx.clock.timers.set(at, queue.timer(QueueTimer::Retention)));
        }
    }
}

fn delivery(record: &Record) -> Delivery {
    Delivery::plain(Entry::new(record.message.clone(), record.offset))
}

fn unsupported(operation: &str, queue: &Common) -> Failure {
    ConnectionError::NotImplemented.because(format!("{operation} not supported by stream queues {}", queue.resource()))
}

impl QueueType for Stream {
    fn configure(&mut self, queue: &mut Common, cx: &mut Context) {
        let settings = &mut queue.settings;
        settings.integer_or(SEGMENT_SIZE, DEFAULT_SEGMENT_BYTES);
        settings.keep_first(SEGMENT_SIZE, &mut self.segment_size);
        self.log.retention = Retention {
            max_bytes: settings.limit("max-length-bytes"),
            max_age: settings.text("max-age").and_then(parse_age).unwrap_or(NEVER),
            segment_bytes: settings.limit(SEGMENT_SIZE),
        };
        self.apply_retention(queue, cx);
        // From 4.3 on, only quorum queues time their consumers.
        if cx.config.rules_4_3 {
            queue.consumer_timeout = NEVER;
        }
    }

    fn ready(&self) -> (usize, usize) {
        (self.log.len(), self.log.body_bytes())
    }

    fn peek(&self, count: usize) -> Vec<Delivery> {
        self.log.from(0).take(count).map(delivery).collect()
    }

    fn enqueue(&mut self, queue: &mut Common, message: &Rc<Message>, _: Sender, cx: &mut Context) -> bool {
        queue.count_arrival(message, cx);
        if self.log.append(message, cx.clock.now) {
            self.apply_retention(queue, cx);
        }
        queue.wake(cx);
        true
    }

    fn dispatch(&mut self, queue: &mut Common, cx: &mut Context) {
        // A consumer that has to wait is put back in line later, which is what wakes the queue.
        queue.consumers.empty_lines();
        for (consumer, reader) in &mut self.readers {
            while let Some(record) = reader.seek(&self.log)
                && queue.consumers[consumer].is_ready(queue.id, &mut cx.clients)
            {
                queue.deliver(consumer, delivery(record), cx);
                reader.step();
            }
        }
    }

    fn subscribe(&mut self, queue: &mut Common, wanted: Subscription, cx: &mut Context) -> Result<ConsumerId> {
        let stream = queue.resource();
        if wanted.prefetch == 0 {
            return Err(Failure::precondition(format!("consumer prefetch count is not set for stream {stream}")));
        }
        if wanted.no_ack {
            let reason = format!("automatic acknowledgement not supported by stream {stream}");
            return Err(ConnectionError::NotImplemented.because(reason));
        }
        queue.check_no_global_prefetch(wanted.channel, cx)?;
        let reader = Reader::new(&wanted.arguments, &self.log, &cx.clock);
        let id = queue.add_consumer(wanted, Terms::default(), cx);
        self.readers.insert(id, reader);
        Ok(id)
    }

    fn on_unsubscribe(&mut self, consumer: ConsumerId) {
        self.readers.remove(consumer);
    }

    fn take(&mut self, queue: &mut Common, _: &mut Context) -> Result<Option<Delivery>> {
        Err(unsupported("basic.get", queue))
    }

    /// Any answer only gives the consumer credit. Nothing is redelivered or dead-lettered.
    fn take_back(&mut self, queue: &mut Common, entry: Entry, outcome: Outcome, cx: &mut Context) {
        if outcome != Outcome::Abandon {
            queue.count_rejection(&entry.message, cx);
        }
    }

    fn purge(&mut self, queue: &mut Common, _: &mut Context) -> Result<usize> {
        Err(unsupported("queue.purge", queue))
    }

    fn check_delete(&self, _: &Common, _: Conditions) -> Result {
        Ok(())
    }

    fn delete(&mut self, _: &mut Common, cx: &mut Context) -> usize {
        cx.clock.timers.cancel(&mut self.retention_timer);
        0
    }

    fn on_timer(&mut self, queue: &mut Common, _retention: QueueTimer, cx: &mut Context) {
        self.apply_retention(queue, cx);
    }

    fn is_drained(&self) -> bool {
        self.readers.values().all(|reader| reader.is_at_end(&self.log))
    }

    fn reported_consumers(&self, _: &Common) -> usize {
        0
    }
}
