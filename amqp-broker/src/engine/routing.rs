//! Finds the queues for a message, through any number of exchanges, and puts it there.

use std::rc::Rc;

use super::binding::Target;
use super::message::Message;
use super::{Engine, ExchangeId, QueueId, RANDOM_NAME_LENGTH, VhostId};
use crate::Step;

/// The start of every name that direct reply-to uses.
pub(super) const REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// Whether this broker could have given the name to a requester.
fn is_reply_address(name: &[u8]) -> bool {
    matches!(name.strip_prefix(REPLY_TO.as_bytes()), Some([b'.', random @ ..]) if random.len() == RANDOM_NAME_LENGTH)
}

/// Buffers that each routing reuses.
#[derive(Default)]
pub(super) struct Routes {
    /// Numbers each routing. A queue or exchange that bears the current number has been reached already.
    pass: u64,
    pending: Vec<Target>,
    queues: Vec<QueueId>,
}

pub(super) struct Route {
    pub(super) queues: Vec<QueueId>,
    /// A delayed exchange took the message.
    pub(super) delayed: bool,
    /// RabbitMQ does not return a direct reply, even when its requester has gone.
    is_reply: bool,
}

impl Route {
    pub(super) fn is_returnable(&self) -> bool {
        self.queues.is_empty() && !self.is_reply
    }
}

impl Engine {
    pub(super) fn route(&mut self, vhost: VhostId, exchange: ExchangeId, message: &Rc<Message>) -> Route {
        self.routes.pass += 1;
        let pass = self.routes.pass;
        let mut route = Route { queues: std::mem::take(&mut self.routes.queues), delayed: false, is_reply: false };
        self.routes.pending.push(Target::Exchange(exchange));
        while let Some(target) = self.routes.pending.pop() {
            match target {
                Target::Queue(id) => {
                    if std::mem::replace(&mut self.queues[id].reached_in, pass) != pass {
                        route.queues.push(id);
                    }
                }
                Target::Exchange(id) => {
                    if std::mem::replace(&mut self.exchanges[id].reached_in, pass) != pass {
                        self.route_through(vhost, id, message, &mut route);
                    }
                }
            }
        }
        if route.queues.is_empty() && !route.delayed {
            self.record(vhost, message, || Step::Unroutable);
        }
        route
    }

    /// For a message that nobody can be told about if its exchange is gone.
    pub(super) fn route_by_name(&mut self, vhost: VhostId, exchange: &[u8], message: &Rc<Message>) -> Option<Route> {
        let exchange = self.vhosts[vhost].exchanges.get(exchange).copied();
        if exchange.is_none() {
            self.record(vhost, message, || Step::Unroutable);
        }
        Some(self.route(vhost, exchange?, message))
    }

    fn route_through(&mut self, vhost: VhostId, id: ExchangeId, message: &Rc<Message>, route: &mut Route) {
        let before = self.routes.pending.len();
        if self.exchanges[id].spec.name.is_empty() {
            for key in message.routing_keys() {
                match self.vhosts[vhost].queues.get(key) {
                    Some(&queue) => self.routes.pending.push(Target::Queue(queue)),
                    None => route.is_reply |= is_reply_address(key),
                }
            }
        } else if self.exchanges[id].is_delayed && self.delay(id, message) {
            // As in the plugin, a delayed message counts as unroutable, and so also goes to the alternate.
            route.delayed = true;
        } else {
            self.exchanges[id].router.route(message, &mut self.routes.pending);
        }
        if self.routes.pending.len() == before
            && let Some(name) = &self.exchanges[id].alternate
            && let Some(&alternate) = self.vhosts[vhost].exchanges.get(name.as_bytes())
        {
            self.routes.pending.push(Target::Exchange(alternate));
        }
    }

    /// Puts the message in each queue of the route. False if any refused it.
    pub(super) fn enqueue_all(&mut self, mut route: Route, message: &Rc<Message>) -> bool {
        let mut accepted = true;
        for queue in route.queues.drain(..).rev() {
            accepted &= self.enqueue(queue, message);
        }
        self.routes.queues = route.queues;
        accepted
    }
}
