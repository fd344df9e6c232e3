//! Listing and replaying a dead-letter queue.

use std::fmt;

use amqp_core::{BrokerError, DeliveryInfo, Message, time::deadline, wire::Incoming};
use amqp_transport::{Channel, Settlement};
use futures::{StreamExt, stream::FuturesOrdered};

use super::{
    copy::{EXCEPTION_MESSAGE, ORIGINAL_EXCHANGE, ORIGINAL_QUEUE, ORIGINAL_ROUTING_KEY, copy_of, send_copy},
    renew_near_limit,
};
use crate::{RabbitTemplate, ReceiveError, read_delivery};

/// How many copies may await their confirms at once.
const COPIES_IN_FLIGHT: usize = 256;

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

type Filter = Box<dyn Fn(&DeadLetter) -> bool + Send + Sync>;

/// The messages of a dead-letter queue, from [`RabbitTemplate::dead_letters`].
///
/// Only those that were there at the start are looked at, so one that fails again is not replayed twice. A call that
/// is cancelled or loses its connection loses no message; a replay may then leave some in both queues.
#[must_use = "call list or replay"]
pub struct DeadLetters {
    template: RabbitTemplate,
    queue: String,
    filter: Filter,
    limit: usize,
    target: Option<String>,
    progress: Box<dyn Fn(u32, u32) + Send + Sync>,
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

    /// Replays to this queue the messages whose headers name none, such as those that Spring republished.
    pub fn or_to_queue(self, queue: impl AsRef<str>) -> Self {
        Self { target: Some(queue.as_ref().to_owned()), ..self }
    }

    /// Calls `progress` with how many messages have been looked at, and how many there are.
    pub fn on_progress(self, progress: impl Fn(u32, u32) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Returns the chosen messages, and leaves all in the queue.
    pub async fn list(self) -> Result<Vec<DeadLetter>, ReceiveError> {
        let mut letters = Vec::new();
        self.scan(false, |letter, _| letters.push(letter)).await?;
        Ok(letters)
    }

    /// Sends the chosen messages back to the queues that they failed on, with their attempts reset. Each leaves the
    /// dead-letter queue only when its copy is confirmed and routed.
    pub async fn replay(self) -> Result<Replayed, ReceiveError> {
        let mut report = Replayed::default();
        self.scan(true, |letter, sent| match sent {
            Ok(()) => report.replayed += 1,
            Err(reason) => report.left.push((letter, reason)),
        })
        .await?;
        Ok(report)
    }

    /// Holds each message unacked, so that the next `get` passes it. Closing the channel puts them back in order.
    async fn scan(
        &self,
        replay: bool,
        mut chosen: impl FnMut(DeadLetter, Result<(), String>),
    ) -> Result<(), ReceiveError> {
        let connections = self.template.connections();
        let scanned = async {
            let give_up = deadline(connections.config().connection.rpc_timeout);
            let channel = connections.consuming().connected_by(give_up).await?.channel().await?;
            let total = channel.count_queue(&self.queue).await?.messages;
            let (mut seen, mut room, mut visits) = (0, self.limit, FuturesOrdered::new());
            while seen < total && room > 0 {
                let mut page = Vec::new();
                while seen < total && room > 0 && page.len() < COPIES_IN_FLIGHT {
                    let Some(delivery) = channel.get(&self.queue).await? else {
                        seen = total;
                        break;
                    };
                    let incoming = read_delivery(delivery, self.queue.as_str().into());
                    let letter = Some(DeadLetter::new(incoming.message.clone(), &self.queue)).filter(&self.filter);
                    seen += 1;
                    room -= usize::from(letter.is_some());
                    page.push(self.visit(&channel, incoming, letter, replay));
                }
                visits.extend(page);
                while let Some(visited) = visits.next().await {
                    visited.into_iter().for_each(|(letter, sent)| chosen(letter, sent));
                }
                (self.progress)(seen, total);
            }
            channel.close().await
        };
        scanned.await.map_err(|cause: BrokerError| ReceiveError::Broker { queue: self.queue.clone(), cause })
    }

    async fn visit(
        &self,
        channel: &Channel,
        Incoming { message, info, .. }: Incoming,
        letter: Option<DeadLetter>,
        replay: bool,
    ) -> Option<(DeadLetter, Result<(), String>)> {
        let sent = match &letter {
            Some(letter) if replay => self.send_back(letter).await,
            _ => Err(String::new()),
        };
        if sent.is_ok() || renew_near_limit(&self.template, message, &info).await {
            channel.settle(info.delivery_tag, Settlement::Ack);
        }
        letter.map(|letter| (letter, sent))
    }

    async fn send_back(&self, letter: &DeadLetter) -> Result<(), String> {
        let queue = letter.queue.as_ref().or(self.target.as_ref()).ok_or("its headers do not name a queue")?;
        let origin = DeliveryInfo::new(queue.as_str(), &letter.exchange, &letter.routing_key);
        send_copy(&self.template, "", queue, copy_of(&letter.message, &origin)).await.map_err(|error| error.to_string())
    }
}

impl fmt::Debug for DeadLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetters").field("queue", &self.queue).field("limit", &self.limit).finish_non_exhaustive()
    }
}
