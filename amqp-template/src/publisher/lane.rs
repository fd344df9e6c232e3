//! One publishing channel, and the sends that await their confirms on it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    task::{Context, Poll},
};

use amqp_core::{
    BrokerError, Returned,
    internal::{ConfirmChannel, Connections, Link, Publication, Signal},
};
use tokio::time::Instant;

use super::{entry::Entry, gathering::MOST_UNWRITTEN, trust::Trust};
use crate::{
    error::Failure,
    rpc::{DirectReplies, Replies},
};

/// The sends that have left a lane without a clean ack.
#[derive(Default)]
pub(super) struct Fallout {
    pub(super) failed: Vec<(Box<Entry>, Failure)>,
    /// The broker discarded these behind another's bad publish.
    pub(super) discarded: VecDeque<Box<Entry>>,
}

pub(super) struct Lane {
    pub(super) link: Link,
    confirms: ConfirmChannel,
    replies: Option<DirectReplies>,
    /// By publish number.
    window: BTreeMap<u64, Box<Entry>>,
    published: u64,
    /// lapin has been woken for the publishes up to this number.
    flushed: u64,
    /// The broker is known to have accepted the publishes up to this number.
    accepted: u64,
    on_trial: Option<u64>,
    /// Returns come in publish order, so the next one's owner is after this.
    last_returned: u64,
    retired: bool,
    /// Its confirms have stopped coming, so nobody waits for them to keep the order.
    pub(super) is_slow: bool,
}

impl Lane {
    pub(super) async fn open(connections: Connections, replies: Option<Arc<Replies>>) -> Result<Self, BrokerError> {
        let link = connections.publishing().link().await?;
        let confirms = ConfirmChannel::new(link.channel().await?);
        let replies = match replies {
            Some(replies) => Some(DirectReplies::consume(confirms.channel(), replies).await?),
            None => None,
        };
        Ok(Self {
            link,
            confirms,
            replies,
            window: BTreeMap::new(),
            published: 0,
            flushed: 0,
            accepted: 0,
            on_trial: None,
            last_returned: 0,
            retired: false,
            is_slow: false,
        })
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.retired && self.confirms.channel().is_open()
    }

    /// Whether losing the channel would harm nobody.
    pub(super) fn is_idle(&self) -> bool {
        self.is_empty() && self.replies.as_ref().is_none_or(DirectReplies::is_idle)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.window.is_empty()
    }

    pub(super) fn pending(&self) -> usize {
        self.window.len()
    }

    /// Whether the channel is closed, and its sends are not yet sorted out.
    pub(super) fn is_dying(&self) -> bool {
        !self.is_empty() && !self.confirms.channel().is_open()
    }

    pub(super) fn has_trial(&self) -> bool {
        self.on_trial.is_some()
    }

    /// Whether a send on another channel could still overtake one of these.
    pub(super) fn has_unaccepted(&self) -> bool {
        self.accepted < self.published && !self.window.is_empty()
    }

    /// Resolves once the broker has accepted all that was published. It need not wait for their confirms.
    pub(super) fn barrier(&self) -> impl Future<Output = bool> + Send + use<> {
        let channel = self.confirms.channel().clone();
        async move { channel.round_trip().await.is_ok() }
    }

    pub(super) fn barrier_ended(&mut self, passed: bool, trust: &mut Trust) {
        self.retired |= !passed;
        if passed {
            self.accepted = self.published;
            if let Some(entry) = self.on_trial.take().and_then(|number| self.window.get(&number)) {
                trust.extend_to(&entry.publication);
            }
        }
    }

    /// After an error nothing was sent.
    pub(super) fn publish(&mut self, entry: Box<Entry>, on_trial: bool) -> Result<(), (Box<Entry>, BrokerError)> {
        if let Err(error) = self.confirms.publish(&entry.publication) {
            return Err((entry, error));
        }
        self.is_slow &= !self.is_empty();
        self.published += 1;
        self.on_trial = on_trial.then_some(self.published);
        if let (Some(replies), Some(request)) = (&self.replies, &entry.request) {
            replies.expect(request);
        }
        self.window.insert(self.published, entry);
        if self.published - self.flushed >= MOST_UNWRITTEN {
            self.flush();
        }
        Ok(())
    }

    /// Has what was published written.
    pub(super) fn flush(&mut self) {
        if std::mem::replace(&mut self.flushed, self.published) < self.published {
            self.confirms.flush();
        }
    }

    /// Settles the sends whose confirms have come.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, trust: &mut Trust, fallout: &mut Fallout) {
        if self.replies.as_mut().is_some_and(|replies| replies.poll(cx).is_ready()) {
            self.replies = None;
            self.retired = true;
        }
        let Poll::Ready(signals) = self.confirms.poll_signals(cx) else { return };
        let now = Instant::now();
        for signal in signals {
            match signal {
                Signal::Returned(returned) => self.attribute(returned),
                Signal::Confirmed { tag, multiple, ack } => {
                    // A multiple confirm of tag 0 covers everything.
                    let tags = if multiple { 0..=if tag == 0 { u64::MAX } else { tag } } else { tag..=tag };
                    for (number, entry) in self.window.extract_if(tags, |_, _| true) {
                        if self.on_trial.take_if(|trial| *trial == number).is_some() {
                            trust.extend_to(&entry.publication);
                        }
                        if ack { entry.acked(now) } else { fallout.failed.push((entry, Failure::Nacked)) }
                    }
                }
                Signal::Closed(cause) => self.bury(&cause, trust, fallout),
            }
        }
    }

    fn attribute(&mut self, returned: Box<Returned>) {
        let owner = [true, false].into_iter().find_map(|exactly| {
            let mut later = self.window.range(self.last_returned + 1..);
            later.find(|(_, entry)| entry.publication.matches(&returned, exactly)).map(|(number, _)| *number)
        });
        // Without an owner, it belongs to a send that has passed its deadline.
        if let Some((number, entry)) = owner.and_then(|number| Some((number, self.window.get_mut(&number)?))) {
            self.last_returned = number;
            entry.returned = Some(returned);
        }
    }

    /// Sorts the sends of a dead channel into the refused, those discarded behind them, and those in doubt.
    fn bury(&mut self, cause: &BrokerError, trust: &mut Trust, fallout: &mut Fallout) {
        if std::mem::replace(&mut self.retired, true) && self.window.is_empty() {
            return;
        }
        let refused_trial = self.on_trial.take().filter(|_| matches!(cause.code(), Some(403 | 404 | 406)));
        if refused_trial.is_none() {
            *trust = Trust::default();
        }
        let mut behind_refusal = false;
        for (number, entry) in std::mem::take(&mut self.window) {
            if refused_trial == Some(number) || names(cause, &entry.publication) {
                behind_refusal = true;
                fallout.failed.push((entry, Failure::Stopped(cause.clone())));
            } else if behind_refusal {
                fallout.discarded.push_back(entry);
            } else {
                fallout.failed.push((entry, Failure::Unknown(cause.clone())));
            }
        }
    }

    /// Fails the sends that are past their deadline, and returns the next deadline.
    pub(super) fn expire(&mut self, now: Instant, obstacle: Option<&BrokerError>) -> Option<Instant> {
        for (_, entry) in self.window.extract_if(.., |_, entry| entry.deadline <= now) {
            // Whatever holds up its confirm may be this channel's alone.
            self.retired = true;
            let cause = obstacle.cloned().unwrap_or_else(|| entry.timed_out());
            entry.fail(Failure::Unknown(cause));
        }
        self.window.values().map(|entry| entry.deadline).min()
    }
}

/// Whether the broker closed the channel over this publish's exchange, or its key under topic permissions.
fn names(cause: &BrokerError, publication: &Publication) -> bool {
    let BrokerError::Refused { code: 403 | 404, text } = cause else { return false };
    let exchange = Some(publication.exchange()).filter(|name| !name.is_empty()).unwrap_or("amq.default");
    text.contains(&format!("exchange '{exchange}'"))
        && (!text.contains("to topic '") || text.contains(&format!("to topic '{}'", publication.routing_key())))
}
