//! Turns a delivery into jobs: post-processors, then de-batching, then the key.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::OnceLock,
};

use amqp_core::{BoxError, Message, batch, wire::Incoming};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{returns::Arrival, session::Packed};
use crate::{Delivery, HandlerError, delivery::Job, listener::Plan};

pub(super) fn admit(plan: &Plan, packed: Packed, highest_priority: u8, now: Instant, jobs: &mut Vec<Job>) {
    let Packed { incoming: Incoming { mut message, info, readable }, arrival, suspect, receipt, .. } = packed;
    let priority = message.properties.priority.unwrap_or(0).min(highest_priority);
    let mut add = |message, info, original, receipt, defect: Option<HandlerError>| {
        let defect = defect.map(OnceLock::from).unwrap_or_default();
        let mut job = Job {
            message,
            info,
            original,
            defect,
            key: None,
            priority,
            ends_batch: false,
            suspect: suspect.clone(),
            arrived: now,
            ready_since: now,
            busy: None,
            receipt,
            token: Mutex::new(None),
            blocks: false.into(),
        };
        if let Some(key_of) = &plan.key_of
            && arrival == Arrival::Run
        {
            match guarded(|| Ok(key_of(Delivery::new(&job, plan)))) {
                Ok(key) => job.key = key,
                Err(defect) => drop(job.defect.set(defect)),
            }
        }
        jobs.push(job);
    };

    if arrival == Arrival::Park {
        let reason = "it keeps coming back unsettled: it crashes the process that handles it, or its handler outlasts \
                      the connection or the broker's consumer_timeout";
        return add(message, info, None, receipt, Some(HandlerError::fatal(reason)));
    }
    let changes = !plan.after_receive.is_empty() || plan.template.would_process(&message);
    let original = changes.then(|| Box::new(message.clone()));
    match guarded(|| unpack(plan, &mut message, readable, changes)) {
        Ok(None) => add(message, info, original, receipt, None),
        Ok(Some(parts)) => {
            // A part is parked alone, unless the user's post-processors have changed it: they may have decrypted it.
            let original = original.filter(|_| !plan.after_receive.is_empty() || plan.template.has_after_receive());
            for (receipt, part) in receipt.split(parts.len()).zip(parts) {
                add(part, info.clone(), original.clone(), receipt, None);
            }
        }
        Err(defect) => add(message, info, original, receipt, Some(defect)),
    }
}

/// Returns the parts of a batch message.
fn unpack(plan: &Plan, message: &mut Message, readable: bool, changes: bool) -> Result<Option<Vec<Message>>, BoxError> {
    if !readable {
        return Err("its headers cannot be read: they hold an unknown field type, or are nested too deep".into());
    }
    if changes {
        plan.after_receive.iter().try_for_each(|processor| processor.process(message))?;
        plan.template.process_received(message)?;
    }
    if !(plan.de_batching && batch::is_batch(message)) {
        return Ok(None);
    }
    Ok(Some(Some(batch::unpack(message)?).filter(|parts| !parts.is_empty()).ok_or("it is an empty batch")?))
}

fn guarded<T>(step: impl FnOnce() -> Result<T, BoxError>) -> Result<T, HandlerError> {
    let ended = catch_unwind(AssertUnwindSafe(step));
    ended
        .unwrap_or_else(|panic| Err(HandlerError::panicked(&*panic).to_string().into()))
        .map_err(HandlerError::undecodable)
}
