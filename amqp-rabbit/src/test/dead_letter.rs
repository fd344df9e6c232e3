//! Expecting a message to be dead-lettered.

use std::collections::{BTreeSet, HashMap};

use amqp_template::parking_queue;

use super::{Rabbit, waiting::Pauses};
use crate::{DeadLetter, Destination, Message, Queue, Topology};

impl Rabbit {
    /// Waits until a message that failed or died in `queue` is in a dead-letter queue, and takes it from there.
    ///
    /// It looks in `<queue>.dlq` and behind the queue's dead-letter exchange, as the apps and [`admin`](Self::admin)
    /// declared it. Dead letters of other queues stay where they are.
    ///
    /// # Panics
    /// If none is there [within](Self::within) 20 s.
    #[track_caller]
    pub fn expect_dead_letter(&self, queue: &str) -> impl Future<Output = DeadLetter> + Send {
        self.or_panic(format!("a dead letter from queue {queue:?}"), async move {
            let (mut searched, mut pauses) = (HashMap::new(), Pauses::default());
            loop {
                for place in dead_letter_queues(&self.declared(), queue) {
                    let depth = self.admin().queue_info(&place).await.ok().flatten().map_or(0, |info| info.messages);
                    // A search counts as a delivery, which a quorum queue limits, so it is made only after a change.
                    if depth == 0 || searched.get(&place) == Some(&depth) {
                        continue;
                    }
                    let read = |message: &Message| DeadLetter::new(message.clone(), &place);
                    match self.take(&place, |message| read(message).queue.as_deref() == Some(queue)).await {
                        Ok(Some(incoming)) => return Ok(read(&incoming.message)),
                        Ok(None) => drop(searched.insert(place, depth)),
                        Err(error) if error.is_transient() => {}
                        Err(error) => return Err(error.into()),
                    }
                }
                pauses.pause().await;
            }
        })
    }
}

fn dead_letter_queues(topology: &Topology, queue: &str) -> BTreeSet<String> {
    let source = topology.queue(queue);
    let mut queues = BTreeSet::from([parking_queue(queue, source)]);
    let mut exchanges = Vec::from_iter(source.and_then(Queue::dead_letter_exchange));
    let mut seen = BTreeSet::new();
    while let Some(exchange) = exchanges.pop() {
        if !seen.insert(exchange) {
            continue;
        }
        if exchange.is_empty() {
            queues.extend(source.and_then(Queue::dead_letter_routing_key).map(String::from));
        }
        exchanges.extend(topology.exchange(exchange).and_then(|exchange| exchange.alternate()));
        for binding in topology.bindings().filter(|binding| binding.source == exchange) {
            match &binding.destination {
                Destination::Queue(name) => drop(queues.insert(name.clone())),
                Destination::Exchange(name) => exchanges.push(name),
            }
        }
    }
    queues.remove(queue);
    queues
}
