//! Opening and closing, and the frames that cross a close.

use super::*;
use crate::{Publication, Settlement, machine::Call};

fn publication() -> Publication {
    Publication::without_properties("", "q", "hello".into()).unwrap()
}

#[test]
fn the_frames_of_a_channel_that_is_not_leased_pass_unchanged_both_ways() {
    let mut rig = Rig::new();
    rig.open(1);
    let from_broker = [delivery(1, "any", 1, &[7; 20_000]), frame(8, 0, &[])].concat();
    rig.broker_says_in_pieces(&from_broker, 999);
    assert_eq!(rig.control_reads(), from_broker);

    let from_control = [method(1, PUBLISH, &[0; 5]), content(1, &[0, 0], &[7; 20_000], FRAME_MAX)].concat();
    from_control.chunks(999).for_each(|piece| rig.machine.control_write(piece));
    assert_eq!(rig.written(), from_control);
}

#[test]
fn our_frames_never_land_inside_one_that_control_has_half_written() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let open = method(2, OPEN, &[0]);
    rig.machine.control_write(&open[..9]);
    rig.channel(key).settle(5, Settlement::Ack);
    rig.machine.control_write(&open[9..]);
    assert!(!rig.machine.is_control_flushed());
    assert_eq!(rig.written(), [method(1, ACK, &tagged(5, 0)), open].concat());
    assert!(rig.machine.is_control_flushed());
}

#[test]
fn our_close_follows_all_our_frames_and_nothing_follows_it() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    rig.channel(key).settle(1, Settlement::Ack);
    rig.machine.end_channel(key, BrokerError::channel_closed());
    rig.channel(key).settle(2, Settlement::Ack);
    rig.machine.control_write(&method(1, CLOSE, &reason(200, "OK")));
    rig.channel(key).drop_consumer(consumer, VecDeque::new());
    assert_eq!(rig.written(), [method(1, ACK, &tagged(1, 0)), method(1, CLOSE, &reason(200, "OK"))].concat());

    rig.broker_says(&[delivery(1, "c1", 3, b"late"), method(1, CLOSE_OK, &[])].concat());
    assert_eq!(rig.control_reads(), method(1, CLOSE_OK, &[]));
    assert_eq!(rig.written(), b"");
}

#[test]
fn the_brokers_close_ends_our_side_before_control_has_read_it() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let call = rig.channel(key).call(Call::Commit).unwrap();
    rig.written();
    let close = method(1, CLOSE, &reason(404, "no exchange 'gone'"));
    rig.broker_says(&close);

    assert_eq!(rig.channel(key).poll_reply(call), Poll::Ready(Err(refused(404, "no exchange 'gone'"))));
    let unsent = rig.channel(key).publish(&publication()).unwrap_err();
    assert!(unsent.is_transient(), "the refusal of an earlier publish is not this one's: {unsent}");
    assert_eq!(rig.written(), b"");
    assert_eq!(rig.control_reads(), close);
}

#[test]
fn crossing_closes_are_each_answered_once_and_free_the_number() {
    let mut rig = Rig::new();
    rig.lease(1);
    let ours = method(1, CLOSE, &reason(200, "OK"));
    let theirs = method(1, CLOSE, &reason(406, "unknown delivery tag"));
    let close_ok = method(1, CLOSE_OK, &[]);

    rig.machine.control_write(&ours);
    rig.broker_says(&[&theirs[..], &close_ok].concat());
    rig.machine.control_write(&close_ok);
    assert_eq!(rig.control_reads(), theirs);
    assert_eq!(rig.written(), [ours, close_ok].concat());
    rig.lease(1);
}

#[test]
fn the_late_answer_to_a_crossed_close_does_not_touch_the_next_channel_of_that_number() {
    for is_open_by_then in [false, true] {
        let mut rig = Rig::new();
        rig.lease(1);
        rig.machine.control_write(&method(1, CLOSE, &reason(200, "OK")));
        rig.broker_says(&method(1, CLOSE, &reason(404, "gone")));
        rig.machine.control_write(&[method(1, CLOSE_OK, &[]), method(1, OPEN, &[0])].concat());
        rig.control_reads();

        let mut answers = [method(1, CLOSE_OK, &[]), method(1, OPEN_OK, &[0; 4])];
        answers.rotate_left(is_open_by_then.into());
        rig.broker_says(&answers.concat());
        assert_eq!(rig.control_reads(), method(1, OPEN_OK, &[0; 4]));
        assert!(rig.machine.lease(1).is_ok());
    }
}

#[test]
fn what_control_writes_to_a_channel_that_the_broker_has_closed_is_dropped_except_for_one_close_ok() {
    let mut rig = Rig::new();
    rig.open(1);
    rig.broker_says(&method(1, CLOSE, &reason(404, "gone")));
    let close = method(1, CLOSE, &reason(200, "OK"));
    let close_ok = method(1, CLOSE_OK, &[]);
    rig.machine.control_write(&[&close[..], &close_ok, &close, &close_ok, &method(1, GET, &[0; 4])].concat());
    assert_eq!(rig.written(), close_ok);
}

#[test]
fn a_handle_of_a_closed_channel_cannot_reach_the_next_one_of_its_number() {
    let mut rig = Rig::new();
    let old = rig.lease(1);
    rig.broker_says(&method(1, CLOSE, &reason(404, "gone")));
    assert!(rig.machine.lease(1).is_err());
    rig.machine.control_write(&method(1, CLOSE_OK, &[]));
    rig.written();
    rig.control_reads();

    let new = rig.lease(1);
    let consumer = rig.consume(new);
    rig.channel(old).ack_through(9);
    rig.machine.release(old);
    assert_eq!(rig.written(), b"");
    rig.broker_says(&delivery(1, "c1", 1, b"mine"));
    assert_eq!(rig.tags(new, consumer), Poll::Ready(Ok(vec![1])));
}

#[test]
fn a_close_in_the_middle_of_a_message_leaves_the_connection_well() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    let message = delivery(1, "c1", 1, &[7; FRAME_MAX]);
    rig.broker_says(&message[..message.len() - 16]);
    rig.broker_says(&method(1, CLOSE, &reason(406, "timed out")));
    assert_eq!(rig.tags(key, consumer), Poll::Ready(Err(refused(406, "timed out"))));
    assert_eq!(rig.machine.end(), None);
}

#[test]
fn a_reason_that_is_cut_inside_a_character_reaches_control_as_text() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    rig.broker_says(&method(1, CLOSE, &reason(404, b"no queue '\xC3\xA9\xC3...")));
    assert_eq!(rig.control_reads(), method(1, CLOSE, &reason(404, "no queue 'é")));
    assert_eq!(rig.channel(key).check_open(), Err(refused(404, "no queue 'é\u{FFFD}...")));
}

#[test]
fn the_brokers_close_of_the_connection_is_answered_and_ends_every_channel() {
    let mut rig = Rig::new();
    let keys = [rig.lease(1), rig.lease(2)];
    rig.broker_says(&method(0, CONNECTION_CLOSE, &reason(320, "shutdown")));
    rig.machine.control_write(&method(0, CONNECTION_CLOSE_OK, &[]));
    assert_eq!(rig.written(), method(0, CONNECTION_CLOSE_OK, &[]));
    for key in keys {
        assert_eq!(rig.channel(key).check_open(), Err(refused(320, "shutdown")));
    }
}

#[test]
fn behind_our_close_of_the_connection_publishes_wait_and_confirms_still_count() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    rig.machine.control_write(&method(0, CONNECTION_CLOSE, &reason(200, "OK")));
    assert!(!rig.machine.has_room());
    rig.broker_says(&[method(1, ACK, &tagged(1, 0)), method(0, CONNECTION_CLOSE_OK, &[])].concat());
    assert!(matches!(rig.channel(key).poll_notices(), Poll::Ready(Ok(_))));
    assert_eq!(rig.channel(key).poll_notices(), Poll::Ready(Err(BrokerError::Closed)));
}

#[test]
fn a_refusal_for_an_expired_token_ends_the_connection_and_is_blamed_on_no_other_channel() {
    let mut rig = Rig::new();
    let [refused_one, other] = [rig.lease(1), rig.lease(2)];
    let text = "ACCESS_REFUSED - refused for user 'app', backend returned an error: Provided JWT token has expired";
    rig.broker_says(&method(1, CLOSE, &reason(403, text)));
    assert!(rig.machine.end().is_some());
    assert_eq!(rig.channel(refused_one).check_open(), Err(refused(403, text)));
    assert!(matches!(rig.channel(other).check_open(), Err(BrokerError::Disconnected(_))));
}

#[test]
fn a_peer_that_speaks_another_protocol_is_called_that() {
    for greeting in [&b"HTTP/1.1 400 Bad Request\r\n"[..], b"AMQP\0\x01\0\0", b"\x15\x03\x03\0\x02\x02\x32"] {
        let mut rig = Rig::new();
        rig.broker_says(greeting);
        assert!(rig.machine.end().unwrap().to_string().contains("does not speak AMQP"));
    }
}
