//! How an [unproven](crate::publisher::accepted) send gets its proof: by a dry run, or by going alone.

use amqp_core::{BrokerError, Refusal};

use super::{Engine, Request, Wait, writing::Step};
use crate::publisher::{
    Entry,
    dry_run::{Verdict, is_refusal},
    samples,
};

const MAX_DRY_RUN_CHANNELS: usize = 16;

impl Engine {
    /// Chooses for the head of the queue, which is unproven.
    pub(super) fn plan_proof(&mut self, is_channel_idle: bool) -> Step {
        let Some(head) = self.queue.front() else { return Step::Stop };
        let max_channels = self.max_channels.saturating_sub(self.channels.len()).min(MAX_DRY_RUN_CHANNELS);
        // A larger sample would take longer than the round trips that it saves.
        let max_size = usize::try_from(self.link.capacity()).unwrap_or(usize::MAX);
        let is_too_large = head.body_size() > max_size && !self.accepted.covers_size(head.body_size());
        let is_impossible = is_too_large || max_channels == 0 || self.is_short_of_channels;
        if is_impossible || (is_channel_idle && self.would_prove_the_rest(head)) {
            return self.send_head_alone();
        }

        // A level of the ladder that is yet to be restored would look like a missing exchange.
        let has_exchange = |entry: &&Entry| entry.ladder_level.is_none_or(|level| level < self.ladder_levels);
        let samples =
            samples::choose(self.queue.iter().map(Box::as_ref).filter(has_exchange), &self.accepted, max_size);
        let last = self.queue.iter().map(|entry| entry.number).max().unwrap_or_default();
        self.wait = Some(Wait::ForDryRun { epoch: self.epoch, last });
        self.has_seen_refusal = false;
        Step::Ask(Request::DryRun { samples, max_channels })
    }

    /// Whether no send would be left unproven once `head` is accepted. It is then quicker to just send it.
    fn would_prove_the_rest(&self, head: &Entry) -> bool {
        let exchange = head.publication.exchange();
        let shares_route = |entry: &Entry| {
            let is_alike = entry.publication.exchange() == exchange && entry.user_id == head.user_id;
            is_alike && !self.accepted.depends_on_key(exchange)
        };
        self.queue.iter().skip(1).all(|entry| {
            let has_route = self.accepted.covers_route(&entry.publication, entry.user_id.as_deref());
            let has_size = self.accepted.covers_size(entry.body_size());
            if self.has_seen_refusal {
                return has_route && has_size;
            }
            (has_route || shares_route(entry)) && (has_size || entry.body_size() <= head.body_size())
        })
    }

    fn send_head_alone(&mut self) -> Step {
        if let Some(head) = self.queue.front_mut() {
            head.goes_alone = true;
        }
        Step::Again
    }

    pub(super) fn on_dry_run(&mut self, verdicts: Vec<Verdict>) {
        let Some(Wait::ForDryRun { epoch, last }) = self.wait.take() else { return };
        let mut has_learnt = false;
        let queued = self.queue.len();
        for (sample, verdict) in verdicts {
            match verdict {
                Err(cause) if cause.refusal() == Some(Refusal::NotAllowed) => self.is_short_of_channels = true,
                _ if epoch != self.epoch => {}
                Ok(()) => {
                    has_learnt |= !self.accepted.covers(&sample.publication, sample.user_id.as_deref());
                    self.accepted.add(&sample.publication, sample.user_id.as_deref());
                }
                Err(cause) if is_refusal(&cause) => {
                    self.accepted.on_refusal(sample.publication.exchange(), &cause);
                    if sample.publication.body().is_empty() {
                        // For a send that came later, the exchange may have been declared meanwhile.
                        let is_refused = |entry: &Entry| entry.number <= last && sample.shares_refusal(entry, &cause);
                        self.fail_queued(is_refused, |_| cause.clone());
                    }
                    self.refuse_oversized(&cause);
                }
                Err(_) => {}
            }
        }
        // The same dry run would only end in the same way.
        if !has_learnt && self.queue.len() == queued {
            self.send_head_alone();
        }
    }

    /// If `cause` gives the broker's size limit, fails the waiting sends that are over it.
    pub(super) fn refuse_oversized(&mut self, cause: &BrokerError) {
        let Some(Refusal::TooLarge { limit }) = cause.refusal() else { return };
        self.fail_queued(|entry| entry.body_size() > limit, |entry| BrokerError::too_large(entry.body_size(), limit));
    }
}
