//! The engine's decisions, with no socket, task or clock.

mod proofs;
mod slow_link;

use std::{assert_matches, collections::BTreeSet, task::Poll, time::Duration};

use amqp_core::{BrokerError, Message, RetryPolicy, wire};
use amqp_transport::{Notice, Return};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Entry,
    channel_state::ChannelId,
    engine::{Answer, Channels, Checkpoint, Engine, Request},
    markers::Markers,
};
use crate::{PendingSend, SendError, report::Report};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct FakeChannels {
    /// The channel and the routing key of each write.
    written: Vec<(ChannelId, String)>,
    closed: Vec<ChannelId>,
    awaiting_replies: BTreeSet<ChannelId>,
    is_full: bool,
}

impl Channels for FakeChannels {
    fn write(&mut self, id: ChannelId, entry: &Entry) -> Poll<Result<(), BrokerError>> {
        if self.is_full {
            return Poll::Pending;
        }
        self.written.push((id, entry.publication.routing_key().to_owned()));
        Poll::Ready(Ok(()))
    }

    fn awaits_replies(&self, id: ChannelId) -> bool {
        self.awaiting_replies.contains(&id)
    }

    fn close(&mut self, id: ChannelId) {
        self.closed.push(id);
    }
}

struct Rig {
    engine: Engine,
    channels: FakeChannels,
    now: Instant,
    sends: Vec<PendingSend>,
    markers: Markers,
}

impl Rig {
    /// Channel 1 is open, and has had one publish, which proved the exchange `known`.
    fn new(retry: Option<RetryPolicy>) -> Self {
        let mut rig = Self {
            engine: Engine::new(retry, 4),
            channels: Default::default(),
            now: Instant::now(),
            sends: Vec::new(),
            markers: Markers::default(),
        };
        rig.send("known", "first");
        rig.open(1);
        assert_eq!(rig.writes(), ["1:first"]);
        rig.confirm(1, 1..=1, true);
        assert_eq!(rig.outcomes(), ["ok"]);
        rig.sends.clear();
        rig
    }

    fn send(&mut self, exchange: &str, key: &str) {
        self.send_message(exchange, key, &Message::new("body"));
    }

    fn send_message(&mut self, exchange: &str, key: &str, message: &Message) {
        let (mut report, pending) = Report::for_caller();
        report.started = self.now;
        let publication = wire::encode(exchange, key, message, true).unwrap();
        let mut entry = Entry::new(publication, report, self.now + TIMEOUT);
        entry.ladder_level = exchange.strip_prefix("level.").map(|level| level.parse().unwrap());
        entry.number = self.markers.on_send();
        self.engine.submit(entry);
        self.sends.push(pending);
    }

    fn advance(&mut self) -> Option<Request> {
        self.engine.advance(&mut self.channels, self.now)
    }

    #[track_caller]
    fn opened(&mut self, opened: Result<ChannelId, BrokerError>) {
        assert_matches!(self.advance(), Some(Request::OpenChannel));
        self.engine.on_answer(Answer::Opened(opened), self.now);
    }

    #[track_caller]
    fn open(&mut self, id: ChannelId) {
        self.opened(Ok(id));
    }

    /// Expects the request for a round trip.
    #[track_caller]
    fn checkpoint(&mut self, id: ChannelId) -> Checkpoint {
        match self.advance() {
            Some(Request::RoundTrip(checkpoint)) if checkpoint.channel == id => checkpoint,
            other => panic!("{other:?} is no round trip on channel {id}"),
        }
    }

    #[track_caller]
    fn round_trip(&mut self, id: ChannelId) {
        let checkpoint = self.checkpoint(id);
        self.engine.on_answer(Answer::RoundTrip(checkpoint, Ok(())), self.now);
    }

    /// Expects a dry run that gets no answer, so that the next send has to go alone.
    #[track_caller]
    fn fail_dry_run(&mut self) {
        assert_matches!(self.advance(), Some(Request::DryRun { .. }));
        self.engine.on_answer(Answer::DryRun(Vec::new()), self.now);
    }

    #[track_caller]
    fn restore_ladder(&mut self, level: u32, answer: Answer) {
        assert_matches!(self.advance(), Some(Request::RestoreLadder(asked)) if asked == level);
        self.engine.on_answer(answer, self.now);
    }

    /// What has been written since the last call, as `channel:key`.
    #[track_caller]
    fn writes(&mut self) -> Vec<String> {
        assert_matches!(self.advance(), None);
        self.channels.written.drain(..).map(|(id, key)| format!("{id}:{key}")).collect()
    }

    fn confirm(&mut self, id: ChannelId, numbers: std::ops::RangeInclusive<u64>, ack: bool) {
        self.engine.on_notice(id, Notice::Confirmed { numbers, ack }, self.now);
    }

    fn give_back(&mut self, key: &str, message: &Message) {
        let properties = wire::encode("known", key, message, true).unwrap().properties().to_vec().into();
        let (exchange, routing_key, body) = ("known".into(), key.into(), message.body.clone());
        let returned = Return { code: 312, text: "NO_ROUTE".into(), exchange, routing_key, properties, body };
        self.engine.on_notice(1, Notice::Returned(Box::new(returned)), self.now);
    }

    fn close(&mut self, id: ChannelId, code: u16, text: &str) {
        self.engine.on_closed(id, &BrokerError::Refused { code, text: text.into() }, self.now);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        assert!(self.engine.next_time().is_some_and(|next| next <= self.now), "the engine has not asked for this time");
        self.engine.on_time(self.now, None);
    }

    /// A word for each send that had no outcome at the last call.
    fn outcomes(&mut self) -> Vec<&'static str> {
        self.engine.take_finished().for_each(|(entry, outcome)| entry.finish(outcome, self.now));
        let mut words = Vec::new();
        self.sends.retain_mut(|send| {
            let outcome = send.try_outcome();
            words.push(
                outcome.as_ref().map_or("open", |outcome| outcome.as_ref().map_or_else(SendError::label, |()| "ok")),
            );
            outcome.is_none()
        });
        words
    }
}

#[test]
fn proven_sends_are_pipelined_and_confirmed_in_any_order() {
    let mut rig = Rig::new(None);
    ["a", "b", "c", "d"].into_iter().for_each(|key| rig.send("known", key));
    assert_eq!(rig.writes(), ["1:a", "1:b", "1:c", "1:d"]);
    rig.confirm(1, 3..=3, false);
    assert_eq!(rig.outcomes(), ["open", "nacked", "open", "open"]);
    rig.confirm(1, 1..=4, true);
    assert_eq!(rig.outcomes(), ["ok", "ok", "open"]);
    assert!(!rig.engine.is_done());
}

#[test]
fn a_return_is_blamed_on_the_send_that_it_is_even_among_twins() {
    let mut rig = Rig::new(None);
    let twin = |format| Message::new("body").with_message_id("same").with_header("format", format);
    ["pdf", "zip", "zip", "pdf"].into_iter().for_each(|format| rig.send_message("known", "key", &twin(format)));
    rig.writes();
    rig.give_back("key", &twin("zip"));
    rig.give_back("key", &twin("zip"));
    rig.give_back("other", &twin("pdf"));
    rig.confirm(1, 1..=5, true);
    assert_eq!(rig.outcomes(), ["ok", "unroutable", "unroutable", "ok"]);
}

#[test]
fn a_send_that_goes_alone_waits_for_the_confirms_before_it_and_nothing_is_written_behind_it() {
    let mut rig = Rig::new(None);
    rig.send("known", "a");
    rig.send("new", "b");
    rig.send("known", "c");
    rig.fail_dry_run();
    rig.round_trip(1);
    assert_eq!(rig.writes(), ["1:a"]);

    rig.confirm(1, 2..=2, true);
    let checkpoint = rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:b"]);
    rig.engine.on_answer(Answer::RoundTrip(checkpoint, Ok(())), rig.now);
    rig.send("new", "d");
    assert_eq!(rig.writes(), ["1:c", "1:d"]);
}

#[test]
fn a_channel_whose_confirms_have_stopped_holds_the_next_up_for_a_second_and_only_once() {
    let mut rig = Rig::new(None);
    rig.send("known", "a");
    rig.send("new", "b");
    rig.send("newer", "c");
    rig.fail_dry_run();
    rig.round_trip(1);
    assert_eq!(rig.writes(), ["1:a"]);

    rig.pass(Duration::from_secs(1));
    rig.open(2);
    rig.round_trip(2);
    rig.fail_dry_run();
    rig.open(3);
    assert_eq!(rig.writes(), ["2:b", "3:c"]);
}

#[test]
fn a_refused_unproven_send_fails_alone_and_what_was_proven_stays_so() {
    let mut rig = Rig::new(None);
    rig.send_message("known", "large", &Message::new(vec![0; 9000]));
    assert_eq!(rig.writes(), ["1:large"]);
    rig.send("known", "a");
    rig.send("known", "b");
    rig.close(1, 406, "PRECONDITION_FAILED - message size 9000 is larger than configured max size");
    rig.open(2);
    assert_eq!(rig.writes(), ["2:a", "2:b"]);
    assert_eq!(rig.outcomes(), ["refused", "open", "open"]);
    assert_eq!(rig.channels.closed, [1]);
}

#[test]
fn sends_that_were_discarded_behind_a_refusal_are_written_again_before_later_ones() {
    let mut rig = Rig::new(None);
    rig.send("doomed", "proof");
    rig.writes();
    rig.confirm(1, 2..=2, true);
    rig.send("known", "before");
    rig.send("doomed", "refused");
    rig.send("known", "behind");
    rig.writes();
    rig.send("known", "later");

    rig.close(1, 404, "NOT_FOUND - no exchange 'doomed' in vhost '/'");
    rig.open(2);
    rig.dry_run(usize::MAX, |_| ());
    assert_eq!(rig.writes(), ["2:behind", "2:later"]);
    assert_eq!(rig.outcomes(), ["ok", "unknown", "refused", "open", "open"]);
}

#[test]
fn a_send_between_two_that_may_be_the_refused_one_is_never_called_not_sent() {
    let mut rig = Rig::new(None);
    rig.send("doomed", "proof");
    rig.writes();
    rig.confirm(1, 2..=2, true);
    for (exchange, key) in [("doomed", "a"), ("known", "between"), ("doomed", "b"), ("known", "behind")] {
        rig.send(exchange, key);
    }
    rig.writes();
    rig.close(1, 404, "NOT_FOUND - no exchange 'doomed' in vhost '/'");
    rig.pass(TIMEOUT);
    assert_eq!(rig.outcomes(), ["ok", "refused", "unknown", "refused", "not_sent"]);
}

#[test]
fn a_send_that_has_passed_its_deadline_may_be_the_refused_one_too() {
    let mut rig = Rig::new(None);
    rig.send("doomed", "proof");
    rig.writes();
    rig.confirm(1, 2..=2, true);
    rig.send("doomed", "a");
    rig.send("known", "between");
    rig.now -= TIMEOUT / 2;
    rig.send("doomed", "hasty");
    rig.now += TIMEOUT / 2;
    rig.writes();
    rig.pass(TIMEOUT / 2);
    rig.close(1, 404, "NOT_FOUND - no exchange 'doomed' in vhost '/'");
    rig.pass(TIMEOUT);
    assert_eq!(rig.outcomes(), ["ok", "refused", "unknown", "unknown"]);
}

#[test]
fn a_flush_waits_for_each_send_before_it_and_for_none_behind_it() {
    let mut markers = Markers::default();
    let (first, second) = (markers.on_send(), markers.on_send());
    let (caller, mut flushed) = oneshot::channel();
    markers.add_flush(caller);
    let later = markers.on_send();
    markers.on_send();

    markers.on_outcome(later);
    markers.on_outcome(second);
    assert!(flushed.try_recv().is_err());
    markers.on_outcome(first);
    assert!(flushed.try_recv().is_ok());
}

#[test]
fn a_confirm_from_before_a_deletion_proves_nothing() {
    let mut rig = Rig::new(None);
    rig.send("doomed", "a");
    assert_eq!(rig.writes(), ["1:a"]);
    rig.engine.on_epoch(1);
    rig.confirm(1, 2..=2, true);
    rig.send("doomed", "b");
    rig.send("doomed", "c");
    rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:b"], "b has to have the channel to itself");
}

#[test]
fn at_an_expired_login_only_the_send_that_was_surely_refused_is_written_again() {
    let mut rig = Rig::new(None);
    rig.send("known", "perhaps accepted");
    rig.send("known", "a");
    rig.writes();
    rig.close(
        1,
        403,
        "ACCESS_REFUSED - access to exchange 'known' refused for user 'u': Provided JWT token has expired",
    );
    rig.open(2);
    assert_eq!(rig.writes(), ["2:a"]);
    assert_eq!(rig.outcomes(), ["unknown", "open"]);
}

#[test]
fn at_the_deadline_a_written_send_is_unknown_and_an_unwritten_one_is_not_sent() {
    let mut rig = Rig::new(None);
    rig.send("known", "written");
    rig.writes();
    rig.channels.is_full = true;
    rig.send("known", "unwritten");
    assert!(rig.writes().is_empty());
    rig.pass(TIMEOUT);
    assert_eq!(rig.outcomes(), ["unknown", "not_sent"]);

    // The late confirm must not be taken for the next send's, so that goes on another channel.
    rig.send("known", "next");
    assert_matches!(rig.advance(), Some(Request::OpenChannel));
    assert_eq!(rig.channels.closed, [1]);
}

#[test]
fn sends_that_time_out_in_one_queue_do_not_hold_up_those_to_others() {
    let mut rig = Rig::new(None);
    rig.send("known", "stuck");
    rig.now += TIMEOUT / 2;
    rig.send("known", "also stuck");
    rig.send("known", "a");
    rig.writes();
    rig.confirm(1, 4..=4, true);
    rig.pass(TIMEOUT / 2);
    assert_eq!(rig.outcomes(), ["unknown", "open", "ok"]);

    rig.send("known", "b");
    assert_eq!(rig.writes(), ["1:b"]);
}

#[test]
fn a_channel_that_has_long_been_silent_is_left_without_a_wait() {
    let mut rig = Rig::new(None);
    rig.send("known", "stuck");
    rig.now += TIMEOUT / 2;
    rig.send("known", "also stuck");
    rig.writes();
    rig.pass(TIMEOUT / 2);

    rig.send("known", "a");
    rig.advance();
    rig.pass(Duration::ZERO);
    rig.open(2);
    assert_eq!(rig.writes(), ["2:a"]);
}

#[test]
fn a_nack_is_retried_after_its_pause_as_often_as_the_policy_allows() {
    let mut rig = Rig::new(Some(RetryPolicy::attempts(2)));
    rig.send("known", "a");
    rig.writes();
    rig.confirm(1, 2..=2, false);
    assert!(rig.writes().is_empty());
    rig.pass(Duration::from_millis(100));
    assert_eq!(rig.writes(), ["1:a"]);
    rig.confirm(1, 3..=3, false);
    assert_eq!(rig.outcomes(), ["nacked"]);
    assert!(rig.engine.is_done());
}

#[test]
fn a_retry_that_cannot_leave_is_never_called_not_sent() {
    let mut rig = Rig::new(Some(RetryPolicy::attempts(2)));
    rig.send("known", "nacked");
    rig.send("known", "cut off");
    rig.writes();
    rig.confirm(1, 2..=2, false);
    rig.close(1, 320, "CONNECTION_FORCED");
    rig.pass(TIMEOUT);
    assert_eq!(rig.outcomes(), ["unknown", "unknown"]);
}

#[test]
fn a_channel_that_replies_have_yet_to_come_back_on_is_neither_risked_nor_closed() {
    let mut rig = Rig::new(None);
    rig.channels.awaiting_replies.insert(1);
    rig.send("new", "a");
    rig.fail_dry_run();
    rig.open(2);
    rig.engine.retire(1);
    assert_eq!(rig.writes(), ["2:a"]);
    assert!(rig.channels.closed.is_empty());

    rig.channels.awaiting_replies.clear();
    rig.advance();
    assert_eq!(rig.channels.closed, [1]);
}

#[test]
fn a_delayed_send_waits_for_its_ladder_in_each_epoch_and_fails_alone_without_it() {
    let mut rig = Rig::new(None);
    rig.send("level.03", "a");
    rig.restore_ladder(3, Answer::LadderInterrupted);
    rig.restore_ladder(3, Answer::Ladder(3, Ok(())));
    assert_eq!(rig.writes(), ["1:a"]);
    rig.confirm(1, 2..=2, true);

    rig.engine.on_epoch(1);
    rig.send("level.03", "b");
    rig.send("known", "c");
    assert_matches!(rig.advance(), Some(Request::RestoreLadder(3)));
    assert_eq!(rig.writes(), ["1:c"], "a send with no delay does not wait for the ladder");
    rig.engine.on_answer(Answer::Ladder(3, Err(BrokerError::TimedOut(TIMEOUT))), rig.now);
    assert_eq!(rig.outcomes(), ["ok", "not_sent", "open"]);
}

#[test]
fn opening_a_channel_is_tried_again_until_the_template_is_shut_down() {
    let mut rig = Rig::new(None);
    rig.close(1, 320, "CONNECTION_FORCED");
    rig.send("known", "a");
    rig.opened(Err(BrokerError::NoFreeChannel));
    assert_matches!(rig.advance(), None);
    rig.pass(Duration::from_millis(5));
    rig.opened(Err(BrokerError::Closed));
    assert_eq!(rig.outcomes(), ["not_sent"]);
}
