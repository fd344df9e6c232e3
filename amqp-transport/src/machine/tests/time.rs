//! Liveness, at a heartbeat of 10 s.

use std::time::Duration;

use super::*;

impl Rig {
    /// Ticks whenever the machine asks for it, for `seconds` or until the connection ends.
    fn pass(&mut self, seconds: u64) {
        let until = self.now + Duration::from_secs(seconds);
        while self.machine.end().is_none() && self.now < until {
            self.now = self.machine.next_tick(self.now).min(until);
            self.machine.tick(self.now);
        }
    }
}

#[test]
fn a_peer_is_dead_exactly_two_heartbeats_after_its_last_byte() {
    let mut rig = Rig::new();
    rig.pass(3);
    rig.broker_says(&frame(8, 0, &[]));
    let last_heard = rig.now;
    rig.pass(60);
    assert!(matches!(rig.machine.end(), Some(BrokerError::Disconnected(_))));
    assert_eq!(rig.now - last_heard, Duration::from_secs(20));
}

#[test]
fn a_byte_now_and_then_keeps_the_connection_however_long_the_frame_takes() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    for byte in delivery(1, "c1", 1, b"slow") {
        rig.pass(19);
        rig.broker_says(&[byte]);
    }
    assert_eq!(rig.tags(key, consumer), Poll::Ready(Ok(vec![1])));
}

#[test]
fn control_hears_a_heartbeat_twice_in_each_while_the_broker_only_confirms() {
    let mut rig = Rig::new();
    rig.lease(1);
    for number in 1..=10 {
        rig.broker_says(&method(1, ACK, &tagged(number, 0)));
        rig.pass(5);
        assert_eq!(rig.control_reads(), frame(8, 0, &[]));
    }
}

#[test]
fn a_silent_peer_is_mute_unless_it_blocks_or_is_still_taking_our_bytes() {
    let limit = Duration::from_secs(1);
    let mut rig = Rig::new();
    let later = rig.now + limit;
    assert!(rig.machine.is_mute(later, limit));

    rig.machine.control_write(&frame(8, 0, &[]));
    assert!(rig.machine.is_mute(later, limit), "the socket is full, and stays so");
    rig.machine.sent(1, later);
    assert!(!rig.machine.is_mute(later, limit));
    rig.written();
    rig.broker_says(&method(0, BLOCKED, &short("low on disk")));
    assert!(!rig.machine.is_mute(later, limit));
}

#[test]
fn only_the_wait_for_the_rest_of_a_message_is_transfer_time() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    rig.consume(key);
    let message = delivery(1, "c1", 1, b"body");
    let (start, rest) = message.split_at(30);
    for (seconds, bytes) in [(1, &message[..]), (2, start), (4, rest), (8, &message)] {
        rig.now += Duration::from_secs(seconds);
        rig.broker_says(bytes);
    }
    assert_eq!(rig.machine.transfer_time(), Duration::from_secs(4));
}
