//! Asking a listener whether it has anything left to do, at the broker, on the wire or in this process.

use tokio::{sync::oneshot, time::Instant};

use super::{Container, Phase};

/// One subscription at one moment. If two in a row are equal and drained, nothing reached it between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Whether its queue is empty, and it holds no message.
    pub drained: bool,
    /// Whether it has rejected or requeued a delivery, which the broker may then move on its own.
    pub has_given_back: bool,
    pub(super) opened: Instant,
    pub(super) last_tag: u64,
}

impl Container {
    /// One for each queue: `None` if its subscription ended meanwhile. It waits for one that is being reopened.
    /// A listener that is paused or stopped gives none.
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
            _ = self.phase_when(|phase| phase != Phase::Running) => Vec::new(),
            answers = answers => answers,
        }
    }
}
