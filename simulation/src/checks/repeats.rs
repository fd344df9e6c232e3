//! A repeat can be recognised by its id, and nothing repeats without end.

use std::{collections::BTreeMap, time::Duration};

use super::Evidence;
use crate::{
    Check, Failure,
    ledger::Ending,
    scenario::{Id, MessagePlan},
};

/// More runs of one message than this, within [`HOT_LOOP_TIME`], are a hot loop.
const HOT_LOOP_RUNS: usize = 60;
const HOT_LOOP_TIME: Duration = Duration::from_secs(3);
/// Where no copy can be made, only the default delivery limit of 20 ends the crashes.
const MOST_CRASHES: usize = 25;
/// Besides one for each step, since any step may take a delivery away.
const MOST_SUCCESSES: usize = 10;

impl Evidence<'_> {
    pub(super) fn changed_id(&self, message: &MessagePlan) -> Option<Failure> {
        let runs = &self.ledger.entry(message.id).runs;
        let first = &runs.first()?.message_id;
        let changed = runs.iter().map(|run| &run.message_id).find(|id| id.is_none() || *id != first)?;
        Some(Check::ChangedId.because(format!("{} came as {first:?}, and as {changed:?}", message.id)))
    }

    /// A handler that drops repeats by their id would drop one of these.
    pub(super) fn shared_id(&self) -> Option<Failure> {
        let mut owners = BTreeMap::new();
        for message in &self.scenario.messages {
            let Some(run) = self.ledger.entry(message.id).runs.first() else { continue };
            if let Some(other) = owners.insert(&run.message_id, message.id) {
                let detail = format!("{other} and {} both came as {:?}", message.id, run.message_id);
                return Some(Check::SharedId.because(detail));
            }
        }
        None
    }

    pub(super) fn changed_reply_id(&self) -> Option<Failure> {
        let mut ids = BTreeMap::new();
        for reply in self.broker.replies.iter().map(|queued| &queued.message) {
            let id = &reply.properties.message_id;
            if ids.insert(&reply.body, id).is_some_and(|earlier| earlier != id) {
                let request = Id::read(&reply.body)?;
                return Some(Check::ChangedId.because(format!("a reply to {request} was repeated with a new id")));
            }
        }
        None
    }

    pub(super) fn looped(&self, message: &MessagePlan) -> Option<Failure> {
        let entry = self.ledger.entry(message.id);
        let mut bursts = entry.runs.windows(HOT_LOOP_RUNS + 1);
        let is_hot = bursts.any(|runs| runs[HOT_LOOP_RUNS].began.at - runs[0].began.at < HOT_LOOP_TIME);
        let most_successes = MOST_SUCCESSES + self.scenario.steps.len() + self.ledger.crashes.len();
        // A fault during a renewal can leave two copies, and each has crashes of its own to come.
        let most_crashes = MOST_CRASHES * (1 + self.ledger.disruptions.len());
        let is_endless = entry.count(Ending::Crash) > most_crashes || entry.count(Ending::Success) > most_successes;
        (is_hot || is_endless).then(|| Check::Loop.because(format!("{} ran {} times", message.id, entry.runs.len())))
    }
}
