//! A record of the latest handler calls.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use crate::{Delivery, DeliveryInfo, Disposition, HandlerError, HandlerResult, Middleware, Next, Outcome, async_trait};

const KEPT: usize = 40;

#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    total: usize,
    latest: VecDeque<Arc<Call>>,
}

struct Call {
    listener: String,
    info: DeliveryInfo,
    message_id: Option<String>,
    messages: usize,
    result: OnceLock<String>,
}

impl Calls {
    /// How many calls are no longer kept, and a line for each of the others.
    pub(super) fn lines(&self) -> (usize, Vec<String>) {
        let record = self.0.lock();
        (record.total - record.latest.len(), record.latest.iter().map(ToString::to_string).collect())
    }
}

#[async_trait]
impl Middleware for Calls {
    async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult {
        let call = Arc::new(Call {
            listener: delivery.listener().to_owned(),
            info: delivery.info().clone(),
            message_id: delivery.message().properties.message_id.clone(),
            messages: delivery.each().len(),
            result: OnceLock::new(),
        });
        {
            let mut record = self.0.lock();
            record.total += 1;
            if record.latest.len() == KEPT {
                record.latest.pop_front();
            }
            record.latest.push_back(call.clone());
        }
        let mut result = next.run().await;
        let _ = call.result.set(result.as_mut().map_or_else(|error| describe_error(error), describe_outcome));
        result
    }
}

fn describe_error(error: &HandlerError) -> String {
    match error.disposition() {
        Disposition::Busy(wait) => format!("busy for {wait:?}: {error}"),
        disposition => format!("Err({disposition:?}): {error}"),
    }
}

fn describe_outcome(outcome: &mut Outcome) -> String {
    if let Some(results) = outcome.each() {
        let each = results.iter().map(|result| result.as_ref().map_or_else(describe_error, |()| "Ok".into()));
        return format!("[{}]", each.collect::<Vec<_>>().join(", "));
    }
    if outcome.reply_mut().is_some() { "Ok, with a reply" } else { "Ok" }.into()
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeliveryInfo { queue, exchange, routing_key, attempt, .. } = &self.info;
        write!(f, "{} got {:?}", self.listener, self.message_id.as_deref().unwrap_or("a message"))?;
        if self.messages > 1 {
            write!(f, " and {} more", self.messages - 1)?;
        }
        let result = self.result.get().map_or("has not returned", String::as_str);
        write!(f, " from {queue:?} (exchange {exchange:?}, key {routing_key:?}), attempt {attempt}: {result}")
    }
}
