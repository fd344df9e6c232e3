//! Finds the queues for a message, through any number of exchanges, and puts it there.

use std::rc::Rc;

use super::Topology;
use crate::Step;
use crate::engine::binding::Target;
use crate::engine::context::{Context, RANDOM_NAME_LENGTH};
use crate::engine::dead_letter::{DeadLetter, is_cycle};
use crate::engine::exchange::{self, Held};
use crate::engine::message::Message;
use crate::engine::queue::{Queue, Sender};
use crate::engine::{ExchangeId, QueueId, VhostId};

/// The start of every name that direct reply-to uses.
pub(crate) const REPLY_TO: &str = "amq.rabbitmq.reply-to";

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

#[derive(Default)]
pub(crate) struct Route {
    pub(crate) queues: Vec<QueueId>,
    /// A delayed exchange took the message.
    is_delayed: bool,
    /// RabbitMQ does not return a direct reply, even when its requester has gone.
    is_reply: bool,
}

impl Route {
    #[inline]
    pub(crate) fn leads_somewhere(&self) -> bool {
        self.is_delayed || !self.queues.is_empty()
    }

    pub(crate) fn is_returnable(&self) -> bool {
        self.queues.is_empty() && !self.is_reply
    }
}

impl Topology {
    /// Finds the route of a message that comes to an exchange, and counts it there.
    #[inline]
    pub(crate) fn route(&mut self, exchange: ExchangeId, message: &Rc<Message>, cx: &mut Context) -> Route {
        let route = self.find_route(exchange, message, cx);
        self.count_route(exchange, message, &route, cx);
        route
    }

    #[inline]
    pub(crate) fn count_route(&mut self, exchange: ExchangeId, message: &Message, route: &Route, cx: &mut Context) {
        // A transaction can outlive the exchange that it published to.
        let Some(exchange) = self.exchanges.get_mut(exchange) else { return };
        exchange.published += 1;
        exchange.routed += u64::from(!route.queues.is_empty());
        if !route.leads_somewhere() {
            let vhost = exchange.vhost;
            self.count_unroutable(vhost, message, cx);
        }
    }

    fn count_unroutable(&mut self, vhost: VhostId, message: &Message, cx: &mut Context) {
        self.vhosts[vhost].unroutable += 1;
        cx.record(vhost, message, || Step::Unroutable);
    }

    pub(crate) fn find_route(&mut self, exchange: ExchangeId, message: &Rc<Message>, cx: &mut Context) -> Route {
        self.routes.pass += 1;
        let pass = self.routes.pass;
        let mut route = Route { queues: std::mem::take(&mut self.routes.queues), ..Route::default() };
        self.routes.pending.push(Target::Exchange(exchange));
        while let Some(target) = self.routes.pending.pop() {
            let reached_in = match target {
                Target::Queue(id) => &mut self.queues[id].common.reached_in,
                Target::Exchange(id) => &mut self.exchanges[id].reached_in,
            };
            if *reached_in == pass {
                continue;
            }
            *reached_in = pass;
            match target {
                Target::Queue(id) => route.queues.push(id),
                Target::Exchange(id) => self.route_through(id, message, &mut route, cx),
            }
        }
        route
    }

    fn route_through(&mut self, id: ExchangeId, message: &Rc<Message>, route: &mut Route, cx: &mut Context) {
        let exchange = &mut self.exchanges[id];
        let host = &mut self.vhosts[exchange.vhost];
        let pending = &mut self.routes.pending;
        let before = pending.len();
        if exchange.spec.name.is_empty() {
            for key in message.routing_keys() {
                match host.queues.get(key) {
                    Some(&queue) => pending.push(Target::Queue(queue)),
                    None => route.is_reply |= is_reply_address(key),
                }
            }
        } else if exchange.is_delayed && exchange::delay(host, &exchange.spec.name, message, cx) {
            // As in the plugin, a delayed message counts as unroutable, and so also goes to the alternate.
            route.is_delayed = true;
        } else {
            exchange.router.route(message, pending);
        }
        if pending.len() == before
            && let Some(name) = &exchange.alternate
            && let Some(&alternate) = host.exchanges.get(name.as_bytes())
        {
            pending.push(Target::Exchange(alternate));
        }
    }

    /// Puts the message in each queue of the route. False if any refused it.
    pub(crate) fn enqueue(
        &mut self,
        mut route: Route,
        message: &Rc<Message>,
        sender: Sender,
        cx: &mut Context,
    ) -> bool {
        let mut is_accepted = true;
        for id in route.queues.drain(..).rev() {
            // A transaction can outlive a queue that it routed to.
            if let Some(Queue { common, typed }) = self.queues.get_mut(id) {
                is_accepted &= typed.enqueue(common, message, sender, cx);
            }
        }
        self.routes.queues = route.queues;
        is_accepted
    }

    pub(crate) fn on_delay_over(&mut self, held: Held, cx: &mut Context) {
        let host = &mut self.vhosts[held.vhost];
        held.release(host);
        let route = host.find_exchange(held.exchange.as_bytes()).map(|id| self.find_route(id, &held.message, cx));
        match route {
            Ok(route) if route.leads_somewhere() => _ = self.enqueue(route, &held.message, Sender::Gone, cx),
            _ => self.count_unroutable(held.vhost, &held.message, cx),
        }
    }

    pub(super) fn route_dead_letter(&mut self, mut letter: DeadLetter, cx: &mut Context) {
        let Some(kept) = self.queues.get_mut(letter.source).and_then(|queue| queue.typed.kept_dead_letters()) else {
            self.forward_dead_letter(&mut letter, Sender::Gone, cx);
            return;
        };
        if !kept.holds_up_others() && self.forward_dead_letter(&mut letter, Sender::Listening, cx) {
            return;
        }
        let Queue { common, typed } = &mut self.queues[letter.source];
        if let Some(kept) = typed.kept_dead_letters() {
            kept.keep(common, letter, cx);
            common.wake(cx);
        }
    }

    /// False if no queue was there to take the message, or one refused it.
    fn forward_dead_letter(&mut self, letter: &mut DeadLetter, sender: Sender, cx: &mut Context) -> bool {
        let DeadLetter { vhost, message, taken_by, .. } = letter;
        let Some(&exchange) = self.vhosts[*vhost].exchanges.get(message.head.exchange()) else {
            self.count_unroutable(*vhost, message, cx);
            return false;
        };
        let mut route = self.route(exchange, message, cx);
        let mut is_accepted = route.leads_somewhere();
        for id in route.queues.drain(..).rev() {
            let Queue { common, typed } = &mut self.queues[id];
            if is_cycle(message, &common.spec.name) {
                common.record(message, || Step::Cycled, cx);
            } else if !taken_by.contains(&id) {
                let is_taken = typed.enqueue(common, message, sender, cx);
                // Only a letter that its queue keeps is offered again.
                taken_by.extend((is_taken && sender == Sender::Listening).then_some(id));
                is_accepted &= is_taken;
            }
        }
        self.routes.queues = route.queues;
        is_accepted
    }
}
