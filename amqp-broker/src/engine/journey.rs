//! The bounded record of what happened to each message.

use std::collections::VecDeque;
use std::time::Duration;

use super::VhostId;
use super::clock::Micros;
use super::message::Head;
use super::vhost::text;
use crate::wire::properties::Field;
use crate::{Event, Step};

/// Where a step happened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place<'a> {
    /// `None` for a client that has not got as far as a virtual host.
    pub(crate) vhost: Option<VhostId>,
    pub(crate) queue: Option<&'a str>,
    /// `None` if the step is about no message.
    pub(crate) head: Option<&'a Head>,
}

pub(crate) struct Journeys {
    capacity: usize,
    recorded: u64,
    events: VecDeque<(Option<VhostId>, Event)>,
}

impl Journeys {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, recorded: 0, events: VecDeque::new() }
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.capacity > 0
    }

    pub(crate) fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity;
        self.trim();
    }

    #[cold]
    pub(super) fn push(&mut self, now: Micros, serial: u64, Place { vhost, queue, head }: Place<'_>, step: Step) {
        self.recorded += 1;
        let event = Event {
            index: self.recorded,
            at: Duration::from_micros(now),
            serial,
            message_id: head.and_then(|head| head.properties().text(Field::MessageId)),
            exchange: head.map(|head| text(head.exchange()).into()).unwrap_or_default(),
            routing_key: head.map(|head| text(head.routing_key()).into()).unwrap_or_default(),
            queue: queue.map(String::from),
            step,
        };
        self.events.push_back((vhost, event));
        self.trim();
    }

    fn trim(&mut self) {
        self.events.drain(..self.events.len().saturating_sub(self.capacity));
    }

    /// An event that belongs to no virtual host is shown in each.
    pub(crate) fn events(&self, vhost: VhostId, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let here = self.events.iter().filter(|(host, _)| host.is_none_or(|host| host == vhost));
        here.map(|(_, event)| event).filter(|event| wanted(event)).cloned().collect()
    }
}
