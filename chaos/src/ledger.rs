//! All that is known of each message, and what is wrong with it.

use std::collections::HashMap;

use crate::{
    protocol::{Note, Outcome},
    script::{ORDERED, Role, Script, queue_of},
};

/// The default deadline of a send, and some time for a busy machine.
const SEND_LIMIT_MS: u64 = 30_000 + 10_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub(crate) outcome: Option<Outcome>,
    pub(crate) send_ms: u64,
    pub(crate) handled: u32,
    /// How often it was handled with no sign of being a repeat.
    handled_fresh: u32,
    pub(crate) parked: u32,
    /// It was handled as a renewed copy.
    pub(crate) renewed: bool,
    /// It, or a repeat of its reply, turned up with another id.
    pub(crate) changed_id: bool,
    /// The id of its first reply.
    pub(crate) reply_id: Option<String>,
    /// It was still in a queue at the end.
    pub(crate) left_over: bool,
    due: Option<u64>,
    first_handled: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Violation {
    /// Confirmed, and neither handled, parked nor in a queue.
    Lost,
    /// Confirmed, though it has no route.
    FalselyConfirmed,
    /// Said to be in no queue, though it arrived; or said to have no route, though it has one.
    FalselyFailed,
    Stuck,
    /// It got no outcome by its deadline.
    Unresolved,
    Early,
    /// Parked, though its handler would have succeeded.
    WronglyParked,
    /// Handled twice, though it was neither delayed, retried, redelivered nor renewed.
    UnmarkedDuplicate,
    ChangedId,
    /// A request was handled, and no reply with an id arrived.
    Unanswered,
}

impl Violation {
    pub(crate) const NAMED: [(Self, &str); 10] = [
        (Self::Lost, "lost"),
        (Self::FalselyConfirmed, "falsely confirmed"),
        (Self::FalselyFailed, "falsely failed"),
        (Self::Stuck, "stuck"),
        (Self::Unresolved, "unresolved sends"),
        (Self::Early, "early delays"),
        (Self::WronglyParked, "wrongly parked"),
        (Self::UnmarkedDuplicate, "unmarked duplicates"),
        (Self::ChangedId, "changed ids"),
        (Self::Unanswered, "lost replies"),
    ];
}

impl Account {
    pub(crate) fn copies(&self) -> u32 {
        self.handled + self.parked
    }

    /// How long after its due time it was first handled, in microseconds.
    pub(crate) fn lateness(&self) -> Option<i64> {
        Some(self.first_handled? as i64 - self.due? as i64)
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.outcome == Some(Outcome::Confirmed)
    }

    fn was_seen(&self) -> bool {
        self.copies() > 0 || self.left_over
    }

    pub(crate) fn has(&self, violation: Violation, role: Role) -> bool {
        match violation {
            Violation::Lost => self.is_confirmed() && role.has_route() && !self.was_seen(),
            Violation::FalselyConfirmed => self.is_confirmed() && !role.has_route(),
            Violation::FalselyFailed => match self.outcome {
                Some(Outcome::NotSent) => self.was_seen(),
                Some(Outcome::NoRoute) => role.has_route(),
                _ => false,
            },
            Violation::Stuck => self.left_over,
            Violation::Unresolved => self.outcome.is_none() || self.send_ms > SEND_LIMIT_MS,
            Violation::Early => self.lateness().is_some_and(|lateness| lateness < 0),
            Violation::WronglyParked => self.parked > 0 && !role.ends_parked(),
            Violation::UnmarkedDuplicate => self.handled_fresh > 1 && !matches!(role, Role::Delayed(_)),
            Violation::ChangedId => self.changed_id,
            Violation::Unanswered => role == Role::Request && self.handled > 0 && self.reply_id.is_none(),
        }
    }
}

pub(crate) struct Ledger {
    pub(crate) script: Script,
    /// One for each message that was released.
    pub(crate) accounts: Vec<Account>,
    pub(crate) resolved: usize,
    /// How many messages have been handled. A repeat does not count.
    pub(crate) handled: usize,
    pub(crate) surprises: Vec<String>,
    /// By process, the fresh deliveries of the ordered queue, as they were handled.
    sequences: HashMap<u32, Vec<usize>>,
}

impl Ledger {
    pub(crate) fn new(script: Script) -> Self {
        Self { script, accounts: Vec::new(), resolved: 0, handled: 0, surprises: Vec::new(), sequences: HashMap::new() }
    }

    pub(crate) fn enter(&mut self, process: u32, note: Note) {
        let earliest = |known: Option<u64>, at: u64| Some(known.map_or(at, |known| known.min(at)));
        match note {
            Note::Sent { number, outcome, took_ms } => {
                self.resolved += 1;
                self.amend(number, |account| (account.outcome, account.send_ms) = (Some(outcome), took_ms));
            }
            Note::Due { number, at } => self.amend(number, |account| account.due = earliest(account.due, at)),
            Note::Handled { number, at, fresh, has_its_id, is_renewed } => {
                self.handled += usize::from(self.accounts.get(number).is_some_and(|account| account.handled == 0));
                self.amend(number, |account| {
                    account.handled += 1;
                    account.handled_fresh += u32::from(fresh);
                    account.first_handled = earliest(account.first_handled, at);
                    account.renewed |= is_renewed;
                    account.changed_id |= !has_its_id;
                });
                // The mark excuses a repeat and a lost place, so it counts only where a delivery limit calls for it.
                if is_renewed && !self.script.is_quorum(queue_of(number)) {
                    self.surprises.push(format!("message {number} was renewed on a classic queue"));
                }
                if fresh && queue_of(number) == ORDERED && !matches!(self.script.role(number), Role::Delayed(_)) {
                    self.sequences.entry(process).or_default().push(number);
                }
            }
            Note::Replied { number, id } => self.amend(number, |account| match &account.reply_id {
                Some(first) => account.changed_id |= id.as_ref() != Some(first),
                None => account.reply_id = id,
            }),
            Note::Surprise(what) => self.surprises.push(what),
            Note::Status(_) => {}
        }
    }

    pub(crate) fn amend(&mut self, number: usize, change: impl FnOnce(&mut Account)) {
        match self.accounts.get_mut(number) {
            Some(account) => change(account),
            None => self.surprises.push(format!("message {number} turned up, and was never sent")),
        }
    }

    pub(crate) fn with(&self, violation: Violation) -> impl Iterator<Item = usize> {
        (0..self.accounts.len()).filter(move |&number| self.accounts[number].has(violation, self.script.role(number)))
    }

    /// Each confirmed message that a process handled right before an earlier one at concurrency 1, with that one.
    pub(crate) fn out_of_order(&self) -> Vec<(usize, usize)> {
        let is_confirmed = |number: &usize| self.accounts.get(*number).is_some_and(Account::is_confirmed);
        let steps_back = |sequence: &Vec<usize>| {
            let confirmed: Vec<_> = sequence.iter().copied().filter(is_confirmed).collect();
            confirmed.windows(2).filter(|pair| pair[1] < pair[0]).map(|pair| (pair[0], pair[1])).collect::<Vec<_>>()
        };
        self.sequences.values().flat_map(steps_back).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Outcome::*, Violation::*, *};
    use crate::script::Cast;

    fn ledger() -> Ledger {
        let mut ledger = Ledger::new(Script { cast: Cast::AllPlain, ..Script::new(1, &[]) });
        ledger.accounts = vec![Account { outcome: Some(Confirmed), ..Account::default() }; 10];
        ledger
    }

    #[test]
    fn a_step_back_is_out_of_order_unless_it_is_a_redelivery() {
        let mut ledger = ledger();
        for (number, fresh) in [(3, true), (0, false), (9, true), (6, true)] {
            ledger.enter(1, Note::Handled { number, at: 0, fresh, has_its_id: true, is_renewed: false });
        }
        assert_eq!(ledger.out_of_order(), [(9, 6)]);
    }

    #[test]
    fn a_message_that_keeps_coming_counts_as_handled_once() {
        let mut ledger = ledger();
        for number in [4, 4, 5, 4] {
            ledger.enter(1, Note::Handled { number, at: 0, fresh: false, has_its_id: true, is_renewed: false });
        }
        assert_eq!(ledger.handled, 2);
    }

    #[test]
    fn a_renewal_needs_a_quorum_queue_and_the_same_id() {
        let mut ledger = ledger();
        for (number, has_its_id) in [(0, true), (1, true), (2, false)] {
            ledger.enter(1, Note::Handled { number, at: 0, fresh: false, has_its_id, is_renewed: true });
        }
        assert_eq!(ledger.surprises, ["message 0 was renewed on a classic queue"]);
        assert_eq!(Vec::from_iter(ledger.with(ChangedId)), [2]);
    }

    #[test]
    fn a_repeated_reply_has_to_keep_its_id() {
        let mut ledger = ledger();
        for (number, id) in [(0, "a"), (0, "a"), (1, "b"), (1, "c")] {
            ledger.enter(1, Note::Replied { number, id: Some(id.into()) });
        }
        assert_eq!(Vec::from_iter(ledger.with(ChangedId)), [1]);
    }

    #[test]
    fn each_violation_is_found_alone() {
        let sent = |outcome| Account { outcome: Some(outcome), ..Account::default() };
        let good = || Account { handled: 1, ..sent(Confirmed) };
        let cases = [
            (good(), Role::Plain, None),
            (sent(Unknown), Role::Plain, None),
            (Account { reply_id: Some("a".into()), ..good() }, Role::Request, None),
            (good(), Role::Request, Some(Unanswered)),
            (Account { changed_id: true, ..good() }, Role::Plain, Some(ChangedId)),
            (sent(Confirmed), Role::Plain, Some(Lost)),
            (sent(Confirmed), Role::Fatal, Some(Lost)),
            (sent(Confirmed), Role::Unroutable, Some(FalselyConfirmed)),
            (Account { handled: 1, ..sent(NotSent) }, Role::Plain, Some(FalselyFailed)),
            (sent(NoRoute), Role::Plain, Some(FalselyFailed)),
            (Account { left_over: true, ..sent(Confirmed) }, Role::Plain, Some(Stuck)),
            (Account::default(), Role::Plain, Some(Unresolved)),
            (Account { send_ms: 60_000, ..good() }, Role::Plain, Some(Unresolved)),
            (Account { due: Some(2), first_handled: Some(1), ..good() }, Role::Plain, Some(Early)),
            (Account { parked: 1, ..sent(Confirmed) }, Role::FailsOnce, Some(WronglyParked)),
            (Account { handled_fresh: 2, ..good() }, Role::Plain, Some(UnmarkedDuplicate)),
        ];
        for (account, role, expected) in cases {
            let found = Violation::NAMED.map(|(kind, _)| kind).into_iter().filter(|&kind| account.has(kind, role));
            assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(expected), "{role:?} {account:?}");
        }
    }
}
