//! Several handlers on one queue.

use std::{collections::HashMap, fmt};

use amqp_core::{TYPE_ID_HEADER, Value};
use futures::{FutureExt, future::BoxFuture};

use super::{Endpoint, erase};
use crate::{Delivery, Handler, HandlerError, HandlerResult, Names, Needs};

/// Picks a handler by a message's `__TypeId__` header, or else by its `type` property, as `#[rabbit_handler]` does.
///
/// A message that none is for is parked.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// let events = ByType::new()
///     .on("com.shop.OrderPlaced", async |order: String| println!("placed: {order}"))
///     .on(["com.shop.OrderPaid", "paid"], async |order: String| println!("paid: {order}"))
///     .otherwise(async |message: Message| println!("skipped: {message:?}"));
///
/// let listener = Listener::new(events).queues("order-events");
/// ```
#[derive(Default)]
pub struct ByType {
    handlers: Vec<Endpoint>,
    by_id: HashMap<String, usize>,
    default: Option<usize>,
}

impl ByType {
    /// With no handlers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler of one type id, or of several. It replaces an earlier one for the same id.
    #[must_use]
    pub fn on<Args: 'static>(mut self, type_ids: impl Names, handler: impl Handler<Args>) -> Self {
        self.by_id.extend(type_ids.into_names().into_iter().map(|id| (id, self.handlers.len())));
        self.handlers.push(erase(handler));
        self
    }

    /// Sets the handler of all other messages.
    #[must_use]
    pub fn otherwise<Args: 'static>(mut self, handler: impl Handler<Args>) -> Self {
        self.default = Some(self.handlers.len());
        self.handlers.push(erase(handler));
        self
    }
}

impl Handler<ByType> for ByType {
    fn call<'a>(&'a self, delivery: Delivery<'a>) -> BoxFuture<'a, HandlerResult> {
        let properties = &delivery.message().properties;
        let header =
            properties.headers.get(TYPE_ID_HEADER).and_then(Value::as_bytes).and_then(|id| str::from_utf8(id).ok());
        let kind = properties.kind.as_deref();
        match [header, kind].into_iter().flatten().find_map(|id| self.by_id.get(id)).or(self.default.as_ref()) {
            Some(&chosen) => self.handlers[chosen].call(delivery),
            None => std::future::ready(Err(HandlerError::undecodable(match header.or(kind) {
                Some(id) => format!("no handler takes the type '{id}', and there is no default"),
                None => format!("the message has no {TYPE_ID_HEADER} or type, and there is no default handler"),
            })))
            .boxed(),
        }
    }

    fn needs(&self) -> Needs {
        let mut all = Needs { single: Some("ByType"), ..Needs::default() };
        for needs in self.handlers.iter().map(|handler| handler.needs()) {
            all.states.extend(needs.states);
            all.acknowledgments = all.acknowledgments.max(needs.acknowledgments);
            all.batch |= needs.batch;
        }
        all
    }
}

impl fmt::Debug for ByType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_id.keys()).finish()
    }
}
