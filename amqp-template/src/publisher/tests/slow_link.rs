//! The engine on a model of a link, which takes any number of bytes at once and carries them at a fixed rate.

use std::collections::VecDeque;

use super::*;

enum Reply {
    Confirm(u64),
    RoundTrip(Checkpoint),
}

/// Submits all at once, and returns how many were confirmed, how many were not sent, and how long that took.
fn run(count: usize, size: usize, bytes_per_second: u32, round_trip: Duration) -> (usize, usize, Duration) {
    let mut rig = Rig::new(None);
    let started = rig.now;
    let message = Message::new(vec![0; size]);
    (0..count).for_each(|_| rig.send_message("known", "key", &message));

    let mut replies = VecDeque::new();
    let mut busy_until = started;
    let mut published = 1;
    while !rig.engine.is_done() {
        let request = rig.advance();
        busy_until = busy_until.max(rig.now);
        for _ in rig.channels.written.drain(..) {
            busy_until += Duration::from_secs(size as u64) / bytes_per_second;
            published += 1;
            replies.push_back((busy_until + round_trip, Reply::Confirm(published)));
        }
        match request {
            Some(Request::RoundTrip(checkpoint)) => {
                replies.push_back((busy_until + round_trip, Reply::RoundTrip(checkpoint)));
            }
            Some(other) => panic!("{other:?}"),
            None => {
                let Some((time, reply)) = replies.pop_front() else { break };
                rig.now = time;
                rig.engine.on_time(time, None);
                match reply {
                    Reply::Confirm(number) => rig.confirm(1, number..=number, true),
                    Reply::RoundTrip(checkpoint) => rig.engine.on_answer(Answer::RoundTrip(checkpoint, Ok(())), time),
                }
            }
        }
    }
    let outcomes = rig.outcomes();
    let count_of = |word| outcomes.iter().filter(|outcome| **outcome == word).count();
    (count_of("ok"), count_of("not_sent"), rig.now - started)
}

#[test]
fn on_a_slow_link_each_send_is_confirmed_or_not_sent_and_the_link_stays_busy() {
    for (size, rate) in [(100_000, 1_000_000), (8_000_000, 1_000_000), (1000, 10_000), (50_000, 20_000)] {
        for round_trip in [1, 50, 600].map(Duration::from_millis) {
            let fitting = 30 * rate as usize / size;
            let (confirmed, not_sent, _) = run(fitting * 3, size, rate, round_trip);
            assert_eq!(confirmed + not_sent, fitting * 3, "{size} bytes at {rate}, {round_trip:?}");
            assert!(confirmed >= fitting * 3 / 4, "{confirmed} of {fitting}: {size} bytes at {rate}, {round_trip:?}");
        }
    }
}

#[test]
fn a_fast_link_is_filled_within_a_few_round_trips() {
    let round_trip = Duration::from_millis(50);
    let (confirmed, _, took) = run(600, 100_000, u32::MAX, round_trip);
    assert_eq!(confirmed, 600);
    assert!(took < round_trip * 5, "{took:?}");
}

#[test]
fn a_link_that_was_fast_long_ago_is_measured_anew() {
    let mut rig = Rig::new(None);
    let message = Message::new(vec![0; 200_000]);
    rig.send_message("known", "a", &message);
    rig.round_trip(1);
    rig.confirm(1, 2..=2, true);

    rig.now += TIMEOUT;
    rig.send_message("known", "b", &message);
    rig.send_message("known", "c", &message);
    rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:a", "1:b"]);
}

#[test]
fn one_stall_is_not_taken_for_a_slow_link() {
    let mut rig = Rig::new(None);
    let message = Message::new(vec![0; 200_000]);
    rig.send_message("known", "a", &message);
    rig.send_message("known", "b", &message);
    let checkpoint = rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:a"]);

    rig.now += TIMEOUT * 2 / 3;
    rig.engine.on_answer(Answer::RoundTrip(checkpoint, Ok(())), rig.now);
    rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:b"]);
}
