//! Listing and replaying a dead-letter queue.

use std::{collections::BTreeMap, fmt};

use amqp_core::{DeliveryInfo, Message};

use super::{
    copy::{EXCEPTION_MESSAGE, ORIGINAL_EXCHANGE, ORIGINAL_QUEUE, ORIGINAL_ROUTING_KEY, copy_of, send_copy},
    renewal::check_can_copy,
    scan::{Action, scan},
    undelivered::{as_sent, is_undelivered},
};
use crate::{RabbitTemplate, ReceiveError, SendError};

/// A message in a dead-letter queue, whether a listener parked it or the broker dead-lettered it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The message, with its failure headers.
    pub message: Message,
    /// The queue that it failed on, if its headers say so.
    pub queue: Option<String>,
    /// The exchange that it was first sent to.
    pub exchange: String,
    /// The routing key that it was first sent with.
    pub routing_key: String,
    /// The handler's error, or the broker's reason: `rejected`, `expired`, `maxlen` or `delivery_limit`.
    pub reason: Option<String>,
}

impl DeadLetter {
    /// Reads the failure headers of a message that was taken from `dead_letter_queue`.
    pub fn new(message: Message, dead_letter_queue: &str) -> Self {
        let text = |name| message.header::<String>(name).ok().flatten();
        // A copy of ours has no `x-death` when it is made, so one that is there is newer than our headers.
        let death = message.deaths().into_iter().find(|death| death.queue != dead_letter_queue);
        let named = text(ORIGINAL_EXCHANGE).zip(text(ORIGINAL_ROUTING_KEY));
        let (queue, route, reason) = match death {
            Some(death) if named.is_none() || message.properties.headers.contains_key(ORIGINAL_QUEUE) => {
                let route = named.filter(|_| text(ORIGINAL_QUEUE).as_ref() == Some(&death.queue));
                let route = route.or(Some((death.exchange, death.routing_keys.into_iter().next().unwrap_or_default())));
                (Some(death.queue), route, Some(death.reason))
            }
            _ => (text(ORIGINAL_QUEUE), named, text(EXCEPTION_MESSAGE)),
        };
        let (exchange, routing_key) = route.unwrap_or_default();
        // Spring's recoverer does not name the queue, but the default exchange does.
        let queue = queue.or_else(|| Some(routing_key.clone()).filter(|key| exchange.is_empty() && !key.is_empty()));
        Self { message, queue, exchange, routing_key, reason }
    }

    /// `target` is the queue for messages that have failed on none.
    fn way_back<'a>(&'a self, target: Option<&'a str>) -> Option<WayBack<'a>> {
        if is_undelivered(&self.message) {
            return Some(target.map_or(WayBack::AsSent, WayBack::Queue));
        }
        self.queue.as_deref().or(target).map(WayBack::Queue)
    }
}

/// Where a replay sends a message.
enum WayBack<'a> {
    Queue(&'a str),
    /// To the exchange and key that a delayed message did not reach.
    AsSent,
}

/// What a replay did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Replayed {
    /// How many messages are back in the queues that they failed on.
    pub replayed: usize,
    /// The chosen messages that could not be sent back, and why. They are still in the dead-letter queue.
    pub left: Vec<(DeadLetter, String)>,
}

/// What a replay would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DryRun {
    /// The chosen messages that would be sent back.
    pub movable: Vec<DeadLetter>,
    /// The chosen messages that would stay, and why.
    pub left: Vec<(DeadLetter, String)>,
}

type Filter = Box<dyn Fn(&DeadLetter) -> bool + Send + Sync>;

/// The messages of a dead-letter queue, from [`RabbitTemplate::dead_letters`].
///
/// Only those that were there at the start are looked at, so one that fails again is not replayed twice. A call that
/// is cancelled or loses its connection loses no message; a replay may then leave some in both queues.
///
/// A quorum queue drops a message that is put back too often. So there, each one that stays is replaced by a confirmed
/// copy, which needs the write right on `amq.default`. A lost connection can leave a message beside its copy, and one
/// that has been returned twice goes to the back. A call that is cancelled chooses no more messages, and puts the queue
/// in order in the background.
#[must_use = "call list or replay"]
pub struct DeadLetters {
    pub(super) template: RabbitTemplate,
    pub(super) queue: String,
    pub(super) filter: Filter,
    pub(super) limit: usize,
    target: Option<String>,
    pub(super) progress: Box<dyn Fn(u32, u32) + Send + Sync>,
}

impl RabbitTemplate {
    /// The messages of a dead-letter queue, to list or to replay.
    pub fn dead_letters(&self, queue: impl AsRef<str>) -> DeadLetters {
        DeadLetters {
            template: self.clone(),
            queue: queue.as_ref().to_owned(),
            filter: Box::new(|_| true),
            limit: usize::MAX,
            target: None,
            progress: Box::new(|_, _| {}),
        }
    }
}

impl DeadLetters {
    /// Chooses only the messages for which `filter` is true.
    pub fn filter(self, filter: impl Fn(&DeadLetter) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Box::new(filter), ..self }
    }

    /// Stops after this many chosen messages.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Replays to this queue the messages whose headers name none, such as those that Spring republished, and the
    /// delayed messages that found no route.
    pub fn or_to_queue(self, queue: impl AsRef<str>) -> Self {
        Self { target: Some(queue.as_ref().to_owned()), ..self }
    }

    /// Calls `progress` with how many messages have been looked at, and how many there are.
    pub fn on_progress(self, progress: impl Fn(u32, u32) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Returns the chosen messages, and leaves all in the queue.
    pub async fn list(self) -> Result<Vec<DeadLetter>, ReceiveError> {
        Ok(scan(self, Action::List).await?.listed)
    }

    /// Sends the chosen messages back to the queues that they failed on, with their attempts reset. Each leaves the
    /// dead-letter queue only when its copy is confirmed and routed. A delayed message that was never delivered is sent
    /// to its exchange.
    pub async fn replay(self) -> Result<Replayed, ReceiveError> {
        Ok(scan(self, Action::Replay).await?.replayed)
    }

    /// Says what [`replay`](Self::replay) would do, and leaves all in the queue. It finds a queue that is unnamed or
    /// missing, and a user who may not replay. It cannot tell that a queue is full.
    pub async fn dry_run(self) -> Result<DryRun, ReceiveError> {
        let template = self.template.clone();
        let target = self.target.clone();
        let letters = self.list().await?;
        let mut report = DryRun::default();
        if letters.is_empty() {
            return Ok(report);
        }
        let can_copy = check_can_copy(&template).await;
        let mut verdicts = BTreeMap::new();
        for letter in letters {
            let queue = match letter.way_back(target.as_deref()) {
                Some(WayBack::Queue(queue)) => queue.to_owned(),
                Some(WayBack::AsSent) if letter.exchange.is_empty() => letter.routing_key.clone(),
                Some(WayBack::AsSent) => {
                    match template.connections().has_exchange(&letter.exchange).await {
                        Ok(false) => report.left.push((letter, "its exchange does not exist".into())),
                        Ok(true) | Err(_) => report.movable.push(letter),
                    }
                    continue;
                }
                None => {
                    report.left.push((letter, NO_QUEUE_NAMED.into()));
                    continue;
                }
            };
            if !verdicts.contains_key(&queue) {
                verdicts.insert(queue.clone(), obstacle(&template, &can_copy, &queue).await);
            }
            match &verdicts[&queue] {
                Some(reason) => report.left.push((letter, reason.clone())),
                None => report.movable.push(letter),
            }
        }
        Ok(report)
    }

    pub(super) async fn send_back(&self, letter: &DeadLetter) -> Result<(), String> {
        let sent = match letter.way_back(self.target.as_deref()).ok_or(NO_QUEUE_NAMED)? {
            WayBack::Queue(queue) => {
                let origin = DeliveryInfo::new(queue, &letter.exchange, &letter.routing_key);
                send_copy(&self.template, "", queue, copy_of(&letter.message, &origin)).await
            }
            WayBack::AsSent => {
                send_copy(&self.template, &letter.exchange, &letter.routing_key, as_sent(&letter.message)).await
            }
        };
        sent.map_err(|error| error.to_string())
    }
}

const NO_QUEUE_NAMED: &str = "its headers do not name a queue";

/// Why a replay to `queue` would fail.
async fn obstacle(template: &RabbitTemplate, can_copy: &Result<(), SendError>, queue: &str) -> Option<String> {
    match can_copy {
        Err(SendError::Refused { code, text, .. }) => Some(format!("the broker would refuse it: {code} {text}")),
        Err(error) => Some(format!("the broker takes no messages now: {error}")),
        // Only a plain "no" counts: another connection's exclusive queue refuses the question, and takes messages.
        Ok(()) => match template.admin().queue_info(queue).await {
            Ok(None) => Some(format!("there is no queue '{queue}'")),
            Ok(Some(_)) | Err(_) => None,
        },
    }
}

impl fmt::Debug for DeadLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetters").field("queue", &self.queue).field("limit", &self.limit).finish_non_exhaustive()
    }
}
