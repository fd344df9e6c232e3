//! The bounded record of what happened to each message.

use std::collections::VecDeque;
use std::time::Duration;

use super::message::Message;
use super::{Engine, QueueId, VhostId};
use crate::wire::properties::Field;
use crate::{Event, Step};

pub(super) struct Journeys {
    capacity: usize,
    recorded: u64,
    events: VecDeque<(VhostId, Event)>,
}

impl Journeys {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, recorded: 0, events: VecDeque::new() }
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.capacity > 0
    }

    fn trim(&mut self) {
        self.events.drain(..self.events.len().saturating_sub(self.capacity));
    }
}

impl Engine {
    /// Records a step outside any queue.
    #[inline]
    pub(super) fn record(&mut self, vhost: VhostId, message: &Message, step: impl FnOnce() -> Step) {
        if self.journeys.is_on() {
            self.push_event(vhost, None, message, step());
        }
    }

    #[inline]
    pub(super) fn record_in(&mut self, queue: QueueId, message: &Message, step: impl FnOnce() -> Step) {
        if self.journeys.is_on() {
            let queue = &self.queues[queue];
            self.push_event(queue.vhost, Some(queue.spec.name.clone()), message, step());
        }
    }

    #[cold]
    fn push_event(&mut self, vhost: VhostId, queue: Option<String>, message: &Message, step: Step) {
        self.journeys.recorded += 1;
        let event = Event {
            index: self.journeys.recorded,
            at: Duration::from_micros(self.clock.now),
            serial: message.serial,
            message_id: message.head.properties().text(Field::MessageId),
            exchange: String::from_utf8_lossy(message.head.exchange()).into_owned(),
            routing_key: String::from_utf8_lossy(message.head.routing_key()).into_owned(),
            queue,
            step,
        };
        self.journeys.events.push_back((vhost, event));
        self.journeys.trim();
    }

    pub(crate) fn record_journeys(&mut self, capacity: usize) {
        self.journeys.capacity = capacity;
        self.journeys.trim();
    }

    pub(crate) fn events(&self, vhost: VhostId, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let events = self.journeys.events.iter().filter(|(host, event)| *host == vhost && wanted(event));
        events.map(|(_, event)| event.clone()).collect()
    }
}
