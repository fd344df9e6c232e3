//! Asking a listener whether it has anything left to do, at the broker, on the wire or in this process.

use std::time::Duration;

use tokio::{sync::oneshot, time::Instant};

use super::{Container, Phase};

/// One subscription at one moment. If two in a row are equal and drained, nothing reached it between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Whether its queue is empty, and it holds no message.
    pub drained: bool,
    /// Set if it can do nothing until a pause is over: that of a retry, the circuit breaker or a batch. This is the
    /// whole length of the shortest. It is never set unless the clock [can advance](amqp_core::Clock::can_advance).
    pub waits_for: Option<Duration>,
    /// Whether it has rejected or requeued a delivery, which the broker may then move on its own.
    pub has_given_back: bool,
    pub(super) opened: Instant,
    pub(super) last_tag: u64,
    /// It grows with each handler call, so that two probes differ if one pause has ended and the next has begun.
    pub(super) progress: u64,
}

impl Probe {
    pub(super) fn new(opened: Instant) -> Self {
        Self { drained: false, waits_for: None, has_given_back: false, opened, last_tag: 0, progress: 0 }
    }
}

impl Container {
    /// One for each queue: `None` if its subscription ended meanwhile. It waits for one that is being reopened.
    /// A listener that is paused or stopped gives one `None` while it still holds a message, and then nothing.
    pub(crate) async fn probe(&self) -> Vec<Option<Probe>> {
        let ask = |waiting: &mut Vec<oneshot::Sender<Probe>>| {
            let (answer, answered) = oneshot::channel();
            waiting.retain(|answer| !answer.is_closed());
            waiting.push(answer);
            async { answered.await.ok() }
        };
        let answers = futures::future::join_all(self.probes.lock().iter_mut().map(ask));
        self.nudge_sessions();
        tokio::select! {
            biased;
            _ = self.phase_when(|phase| phase != Phase::Running) => if self.is_idle() { Vec::new() } else { vec![None] },
            answers = answers => answers,
        }
    }
}
