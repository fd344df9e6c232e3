//! How many deliveries to take from one queue. It has no I/O, and is given the time.
//!
//! Whatever a listener holds and does not get to, it has to return, and a quorum queue counts that against the message.
//! So the window starts at one delivery for each handler, and grows only by what the handlers get through in a moment.

use std::time::Duration;

use tokio::time::Instant;

/// The window holds this much work beyond what runs, which covers the round trip to a far broker.
const WORK_AHEAD: Duration = Duration::from_millis(200);
/// Each finished job allows this many more deliveries, so that one quick job is not taken for proof.
const DELIVERIES_PER_JOB_SEEN: f64 = 16.0;
/// A window grows by this much at most, or else doubles. On a slow link it then stops filling while it is still light.
const BYTES_PER_STEP: f64 = (1 << 20) as f64;
/// The most that a window should weigh, and that unpacked jobs may.
pub(super) const BYTE_BUDGET: usize = 64 << 20;
/// No number of deliveries that are set aside takes a listener past this.
const MOST_HELD: usize = 4096;
/// Free handlers wait for a tenth of a job's time, within these bounds, before more is taken for them.
const SHORTEST_STALL: Duration = Duration::from_millis(10);
const LONGEST_STALL: Duration = Duration::from_millis(100);

/// The limits of a window, by the listener's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) concurrency: u16,
    /// It keeps every handler busy: one message or one batch for each.
    pub(crate) least: u16,
    /// What was asked for.
    pub(crate) most: u16,
}

/// How fast a listener's handlers are.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    /// How many jobs have ended since the start.
    pub(super) jobs: u64,
    calls: u32,
    /// A moving average.
    seconds_per_job: f64,
}

impl Pace {
    pub(super) fn record(&mut self, jobs: usize, time: Duration) {
        const CALLS_AVERAGED: u32 = 16;
        self.jobs += jobs as u64;
        self.calls = CALLS_AVERAGED.min(self.calls + 1);
        self.seconds_per_job += (time.as_secs_f64() / jobs as f64 - self.seconds_per_job) / f64::from(self.calls);
    }
}

/// A listener and one of its sessions at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub(super) bounds: Bounds,
    pub(super) pace: Pace,
    /// The deliveries that the broker counts as unsettled, those of earlier consumers on the channel included.
    pub(super) held: usize,
    /// How many of those wait for a copy or a reply that is held up.
    pub(super) set_aside: usize,
    /// Whether the consumer has used all its credit.
    pub(super) is_full: bool,
    /// Whether a handler is free with nothing to take, and no ack is about to bring more.
    pub(super) is_starved: bool,
}

/// What to do about the prefetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Keep,
    /// Look again at this time.
    KeepUntil(Instant),
    /// Handlers have become quicker or slower. This can wait for a good moment.
    Fit(u16),
    /// The concurrency has changed, or messages are too large for the window.
    Bound(u16),
    /// What is held keeps free handlers from their work. A new consumer has new credit, even at the same size.
    Unblock(u16),
}

impl Change {
    pub(super) fn size(self) -> Option<u16> {
        match self {
            Self::Fit(size) | Self::Bound(size) | Self::Unblock(size) => Some(size),
            Self::Keep | Self::KeepUntil(_) => None,
        }
    }

    pub(super) fn next_look(self) -> Option<Instant> {
        if let Self::KeepUntil(time) = self { Some(time) } else { None }
    }

    pub(super) fn is_unblocking(self) -> bool {
        matches!(self, Self::KeepUntil(_) | Self::Unblock(_))
    }
}

pub(super) struct Window {
    pub(super) size: u16,
    /// It is as wide as was asked for, without proof that the handlers keep up.
    is_eager: bool,
    /// Each new consumer starts narrow, until a message shows that more is safe.
    looks_first: bool,
    /// Jobs wait behind their keys, so the handlers' pace does not show that it is too wide.
    is_keyed: bool,
    /// The handlers were too slow once, when they had done this many jobs.
    overdue_at: Option<u64>,
    /// The size of a delivery, and its number of jobs. Each follows a larger value at once, and a smaller one slowly.
    /// The size is zero until a delivery has come.
    bytes: f64,
    jobs: f64,
    /// The latest delivery had been returned. It may be what crashed the last process, so no more is put at risk.
    has_suspect: bool,
    /// A message could not be renewed, so every further return may be a message's last.
    cannot_renew: bool,
    no_fit_before: Option<Instant>,
    stalled_since: Option<Instant>,
}

impl Window {
    pub(super) fn new(is_keyed: bool) -> Self {
        Self {
            size: 1,
            is_eager: false,
            looks_first: true,
            is_keyed,
            overdue_at: None,
            bytes: 0.0,
            jobs: 1.0,
            has_suspect: false,
            cannot_renew: false,
            no_fit_before: None,
            stalled_since: None,
        }
    }

    /// Chooses the size for a new channel.
    pub(super) fn open(&mut self, bounds: Bounds, is_eager: bool, looks_first: bool) -> u16 {
        self.is_eager = is_eager && self.overdue_at.is_none();
        self.looks_first = looks_first;
        self.size = self.restart(bounds);
        self.size
    }

    /// The size for a consumer whose first messages may be large, or may have been returned.
    pub(super) fn restart(&mut self, bounds: Bounds) -> u16 {
        self.has_suspect = self.looks_first;
        let bounds = self.allowed(bounds);
        if self.is_eager && !self.looks_first { bounds.most } else { bounds.least }
    }

    pub(super) fn has_seen_a_message(&self) -> bool {
        self.bytes > 0.0
    }

    pub(super) fn resized(&mut self, size: u16) {
        self.size = size;
        self.stalled_since = None;
    }

    pub(super) fn note_delivery(&mut self, bytes: usize, was_returned: bool) {
        follow(&mut self.bytes, bytes);
        self.has_suspect = was_returned;
        self.cannot_renew &= was_returned;
    }

    pub(super) fn note_jobs(&mut self, jobs_of_a_delivery: usize) {
        follow(&mut self.jobs, jobs_of_a_delivery);
    }

    pub(super) fn note_failed_renewal(&mut self) {
        self.cannot_renew = true;
    }

    pub(super) fn cannot_renew(&self) -> bool {
        self.cannot_renew
    }

    /// Whether large messages or a failed renewal keep it from growing to one message or batch for each handler.
    pub(super) fn is_held_narrow(&self, bounds: Bounds) -> bool {
        let most = self.allowed(bounds).most;
        most < bounds.least && most <= self.size
    }

    pub(super) fn postpone_fit(&mut self, until: Instant) {
        self.no_fit_before = Some(until);
    }

    /// A job has waited too long for a handler. Returns the size to go on with, if what waits is to be handed back.
    pub(super) fn note_overdue(&mut self, load: &Load) -> Option<u16> {
        let least = load.bounds.least;
        // A consumer that starts beside running handlers gets as many again. Handing those back would never end.
        let tolerated = usize::from(least) * if self.size > least { 1 } else { 2 };
        if self.cannot_renew || load.held.saturating_sub(load.set_aside) <= tolerated {
            return None;
        }
        self.is_eager = false;
        self.overdue_at = Some(load.pace.jobs);
        Some(least)
    }

    pub(super) fn review(&mut self, load: &Load, now: Instant) -> Change {
        let bounds = self.allowed(load.bounds);
        if load.is_full
            && load.is_starved
            && let Some(size) = self.unblocking_size(load, bounds)
        {
            let bearable =
                Duration::from_secs_f64(load.pace.seconds_per_job / 10.0).clamp(SHORTEST_STALL, LONGEST_STALL);
            let due = *self.stalled_since.get_or_insert(now) + bearable;
            return if due <= now { Change::Unblock(size) } else { Change::KeepUntil(due) };
        }
        self.stalled_since = None;

        let is_wide = self.is_eager && !(self.has_suspect && self.size < bounds.least);
        let fitting = if is_wide { bounds.most } else { self.fitting_size(load, bounds) };
        // Sizes vary, so a window is cut for its bytes only when it is well over the budget.
        let is_too_heavy = self.size / 2 >= bounds.most;
        let is_too_wide = self.size > load.bounds.most || is_too_heavy;
        let was_asked_wider = self.is_eager && self.size < fitting && fitting == load.bounds.most && !self.has_suspect;
        if self.size < bounds.least || is_too_wide || was_asked_wider {
            return Change::Bound(fitting);
        }

        // A change costs a new consumer, so small ones are left out.
        let is_big_step = fitting / 2 >= self.size || self.size == bounds.least || fitting == bounds.most;
        let widens = fitting > self.size && is_big_step && !self.has_suspect;
        let narrows = fitting <= self.size / 4 && !self.is_keyed && !load.is_starved && !self.is_eager;
        let is_postponed = self.no_fit_before.is_some_and(|time| now < time);
        if (widens || narrows) && !is_postponed { Change::Fit(fitting) } else { Change::Keep }
    }

    /// The bounds, less what the size of messages or a failed renewal rules out.
    fn allowed(&self, Bounds { concurrency, least, most }: Bounds) -> Bounds {
        if self.cannot_renew {
            return Bounds { concurrency, least: 1, most: 1 };
        }
        let is_looking = self.looks_first && !self.has_seen_a_message();
        let within_budget = if is_looking { 0 } else { (BYTE_BUDGET as f64 / self.bytes) as u16 };
        let most = within_budget.max(concurrency).min(most);
        Bounds { concurrency, least: least.min(most), most }
    }

    fn fitting_size(&self, load: &Load, bounds: Bounds) -> u16 {
        let jobs_seen = (load.pace.jobs - self.overdue_at.unwrap_or(0)) as f64;
        let jobs_ahead = f64::from(bounds.concurrency) * WORK_AHEAD.as_secs_f64() / load.pace.seconds_per_job;
        let jobs_ahead = jobs_ahead.min(jobs_seen * DELIVERIES_PER_JOB_SEEN);
        // Rounded up from a tenth: a job of up to 2 s still gains by having the next one at hand.
        let spare = (jobs_ahead / self.jobs + 0.9) as u16;
        let step = self.size.max((BYTES_PER_STEP / self.bytes) as u16);
        let after_one_step = self.size.max(bounds.least).saturating_add(step);
        bounds.least.saturating_add(spare).min(after_one_step).min(bounds.most)
    }

    fn unblocking_size(&self, load: &Load, bounds: Bounds) -> Option<u16> {
        let in_use = load.held.saturating_sub(load.set_aside);
        let has_room = load.held < MOST_HELD && (load.held as f64) * self.bytes < BYTE_BUDGET as f64;
        let size = if in_use == 0 { self.size } else { self.size.saturating_mul(2) };
        (has_room && in_use < bounds.most.into()).then_some(size.min(bounds.most))
    }
}

fn follow(peak: &mut f64, sample: usize) {
    *peak = f64::max(*peak * 0.99, sample.max(1) as f64);
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);
    const DEFAULT: Bounds = Bounds { concurrency: 1, least: 1, most: 250 };

    fn opened(bounds: Bounds, is_eager: bool) -> Window {
        let mut window = Window::new(false);
        window.open(bounds, is_eager, false);
        window
    }

    /// A full window, after `jobs` jobs that took `time` each.
    fn load(window: &Window, jobs: usize, time: Duration) -> Load {
        let mut pace = Pace::default();
        (0..jobs).for_each(|_| pace.record(1, time));
        let held = window.size.into();
        Load { bounds: DEFAULT, pace, held, set_aside: 0, is_full: true, is_starved: false }
    }

    fn review(window: &mut Window, jobs: usize, time: Duration) -> Change {
        window.review(&load(window, jobs, time), Instant::now())
    }

    #[test]
    fn it_grows_by_what_handlers_have_shown_that_they_get_through() {
        let mut window = opened(DEFAULT, false);
        assert_eq!(window.size, 1);
        assert_eq!(review(&mut window, 0, MS), Change::Keep);
        assert_eq!(review(&mut window, 1, Duration::ZERO), Change::Fit(17));
        assert_eq!(review(&mut window, 16, Duration::ZERO), Change::Fit(250));
        assert_eq!(review(&mut window, 100, 10 * MS), Change::Fit(21));
        assert_eq!(review(&mut window, 100, 1000 * MS), Change::Fit(2));
        assert_eq!(review(&mut window, 100, 240_000 * MS), Change::Keep);
    }

    #[test]
    fn it_shrinks_when_handlers_have_become_much_slower() {
        let mut window = opened(DEFAULT, false);
        window.size = 250;
        assert_eq!(review(&mut window, 100, 2 * MS), Change::Keep);
        assert_eq!(review(&mut window, 100, 100 * MS), Change::Fit(3));
    }

    #[test]
    fn it_stays_small_while_returned_messages_arrive() {
        let mut window = opened(DEFAULT, false);
        window.note_delivery(10, true);
        assert_eq!(review(&mut window, 100, Duration::ZERO), Change::Keep);
        window.note_delivery(10, false);
        assert_eq!(review(&mut window, 100, Duration::ZERO), Change::Fit(250));
    }

    #[test]
    fn large_messages_and_batches_narrow_it() {
        let mut window = opened(DEFAULT, true);
        window.note_delivery(16 << 20, false);
        assert_eq!(review(&mut window, 0, MS), Change::Bound(4));

        let mut window = opened(DEFAULT, false);
        window.note_jobs(10_000);
        assert_eq!(review(&mut window, 10_000, MS / 100), Change::Fit(3));
    }

    #[test]
    fn one_that_looks_first_takes_one_message_for_each_handler_until_it_has_seen_a_new_one() {
        let bounds = Bounds { concurrency: 2, least: 200, most: 400 };
        let mut window = Window::new(false);
        assert_eq!(window.open(bounds, true, true), 2);
        let mut after_delivery = |bytes, was_returned| {
            window.note_delivery(bytes, was_returned);
            window.review(&Load { bounds, ..load(&window, 0, MS) }, Instant::now())
        };
        assert_eq!(after_delivery(10, true), Change::Bound(200));
        assert_eq!(after_delivery(10, false), Change::Bound(400));
        assert_eq!(after_delivery(16 << 20, false), Change::Bound(4));
    }

    #[test]
    fn it_grows_in_small_steps_where_messages_are_large() {
        let mut window = opened(DEFAULT, false);
        window.note_delivery(1 << 18, false);
        assert_eq!(review(&mut window, 100, Duration::ZERO), Change::Fit(5));
        window.size = 5;
        assert_eq!(review(&mut window, 100, Duration::ZERO), Change::Fit(10));
    }

    #[test]
    fn only_what_is_set_aside_takes_it_past_the_prefetch_that_was_asked_for() {
        let bounds = Bounds { most: 1, ..DEFAULT };
        let mut window = opened(bounds, true);
        let stalled = Load { bounds, is_starved: true, ..load(&window, 0, MS) };
        let mut after_a_while = |load| {
            let now = Instant::now();
            window.review(&load, now);
            window.review(&load, now + LONGEST_STALL)
        };
        assert_eq!(after_a_while(stalled), Change::Keep);
        assert_eq!(after_a_while(Load { set_aside: 1, ..stalled }), Change::Unblock(1));
        assert_eq!(after_a_while(Load { held: 5000, set_aside: 5000, ..stalled }), Change::Keep);
    }

    #[test]
    fn a_short_wait_for_a_confirm_does_not_bring_another_long_job() {
        let mut window = opened(DEFAULT, false);
        let stalled = Load { is_starved: true, ..load(&window, 1, 60_000 * MS) };
        let now = Instant::now();
        assert_eq!(window.review(&stalled, now), Change::KeepUntil(now + LONGEST_STALL));
        assert_eq!(window.review(&stalled, now + LONGEST_STALL), Change::Unblock(2));
    }

    #[test]
    fn after_a_failed_renewal_it_is_one_until_a_new_message_comes() {
        let mut window = opened(DEFAULT, true);
        window.note_delivery(10, true);
        window.note_failed_renewal();
        assert_eq!(review(&mut window, 0, MS), Change::Bound(1));
        assert_eq!(window.note_overdue(&load(&window, 0, MS)), None);
        window.size = 1;
        window.note_delivery(10, false);
        assert_eq!(review(&mut window, 0, MS), Change::Bound(250));
    }
}
