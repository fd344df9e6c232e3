//! What queues and exchanges work with, and the work that they leave for later.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::clients::Clients;
use super::clock::Clock;
use super::dead_letter::DeadLetter;
use super::journey::{Journeys, Place};
use super::memory::Memory;
use super::message::Message;
use super::{ChannelId, QueueId, VhostId};
use crate::Step;
use crate::config::Config;

pub(super) const RANDOM_NAME_LENGTH: usize = 22;

pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) clock: Clock,
    pub(crate) clients: Clients,
    pub(crate) journeys: Journeys,
    pub(crate) memory: Memory,
    pub(crate) work: Work,
    pub(crate) random: fastrand::Rng,
    last_serial: u64,
}

/// No queue calls into another, so a long chain of dead-letter routes costs no stack. Each leaves work here instead.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) dead_letters: VecDeque<DeadLetter>,
    /// Queues that may have something to deliver.
    pub(crate) runnable: VecDeque<QueueId>,
    /// Consumers that the broker has cancelled. They are told after the answer to the request that caused it.
    pub(crate) cancelled: VecDeque<(ChannelId, Rc<str>)>,
}

impl Context {
    pub(super) fn new(config: Config, epoch: Duration, seed: u64) -> Self {
        let memory = Memory::default();
        Self {
            clock: Clock::new(epoch),
            clients: Clients::new(&config, &memory),
            journeys: Journeys::new(config.journey_capacity),
            memory,
            work: Work::default(),
            random: fastrand::Rng::with_seed(seed),
            last_serial: 0,
            config,
        }
    }

    /// Sends the confirms that are due, unless a fault holds them back.
    pub(crate) fn send_confirms(&mut self) {
        self.clients.send_confirms(&mut self.clock);
    }

    pub(crate) fn send_gathered_confirms(&mut self) {
        self.clients.send_gathered_confirms(&mut self.clock);
    }

    /// The broker's number for the next publish or refusal.
    #[inline]
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// A name such as `amq.gen-` and random characters.
    pub(crate) fn random_name(&mut self, prefix: &str) -> String {
        let random = std::iter::repeat_with(|| self.random.alphanumeric());
        prefix.chars().chain(random.take(RANDOM_NAME_LENGTH)).collect()
    }

    /// Records a step of a message outside any queue.
    #[inline]
    pub(crate) fn record(&mut self, vhost: VhostId, message: &Message, step: impl FnOnce() -> Step) {
        if self.journeys.is_on() {
            let place = Place { vhost: Some(vhost), queue: None, head: Some(&message.head) };
            self.journeys.push(self.clock.now, message.serial, place, step());
        }
    }

    /// Records that a user was refused something.
    #[cold]
    pub(crate) fn record_denial(&mut self, place: Place<'_>, user: &str, reason: &str) {
        let serial = self.next_serial();
        if self.journeys.is_on() {
            self.journeys.push(
                self.clock.now,
                serial,
                place,
                Step::Denied { user: user.into(), reason: reason.into() },
            );
        }
    }
}
