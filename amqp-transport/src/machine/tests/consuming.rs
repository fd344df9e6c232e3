//! Deliveries, settlements, cancels and calls.

use super::*;
use crate::{
    Settlement,
    machine::{Call, Reply},
};

#[test]
fn consume_is_written_as_the_specification_has_it() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let options = ConsumeOptions { no_ack: true, exclusive: true, arguments: b"\x01kV".to_vec() };
    rig.channel(key).consume("q", &options).unwrap();
    assert_eq!(rig.written(), method(1, CONSUME, b"\0\0\x01q\x02n1\x06\0\0\0\x03\x01kV"));
}

#[test]
fn each_settlement_is_the_frame_that_rabbitmq_counts_as_meant() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    for (settlement, expected) in [
        (Settlement::Ack, method(1, ACK, &tagged(7, 0))),
        (Settlement::Reject, method(1, REJECT, &tagged(7, 0))),
        (Settlement::Requeue, method(1, REJECT, &tagged(7, 1))),
        (Settlement::HandBack, method(1, NACK, &tagged(7, 2))),
    ] {
        rig.channel(key).settle(7, settlement);
        assert_eq!(rig.written(), expected);
    }
    rig.channel(key).ack_through(7);
    assert_eq!(rig.written(), method(1, ACK, &tagged(7, 1)));
}

#[test]
fn a_delivery_comes_out_whole_whatever_its_size_and_wherever_reads_end() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    for tag in 1..=300 {
        let size = [0, 1, rng.usize(..9000), rng.usize(..300_000)][rng.usize(..4)];
        let body: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        let properties = vec![0xFF; rng.usize(2..20_000)];
        let frames = [deliver(1, "c1", tag), content(1, &properties, &body, [4096, 131_072][rng.usize(..2)])].concat();
        rig.broker_says_in_pieces(&frames, [rng.usize(7..99), rng.usize(99..70_000)][rng.usize(..2)]);

        let Poll::Ready(Ok(taken)) = rig.deliveries(key, consumer) else { panic!("delivery {tag} is missing") };
        let [delivery] = &taken[..] else { panic!("{} deliveries for one", taken.len()) };
        assert!(delivery.tag == tag && delivery.body == body && delivery.properties == properties, "delivery {tag}");
    }
    assert_eq!(rig.control_reads(), b"");
}

#[test]
fn bodies_are_not_copied() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    let mut body_offset_from_read = |head: &[u8], rest: &[u8]| {
        rig.broker_says(head);
        let read_at = rig.machine.read_buffer().chunk_mut().as_mut_ptr() as usize;
        rig.broker_says(rest);
        let Poll::Ready(Ok(taken)) = rig.deliveries(key, consumer) else { panic!("no delivery") };
        taken[0].body.as_ptr() as usize - read_at
    };

    let small = delivery(1, "c1", 1, b"small");
    assert_eq!(body_offset_from_read(&[], &small), small.len() - 6, "a small body is a slice of what was read");

    let large = [deliver(1, "c1", 2), content(1, &[0, 0], &[7; 100_000], 131_072)].concat();
    let (head, rest) = large.split_at(large.len() - 100_001);
    assert_eq!(body_offset_from_read(head, rest), 0, "a large body is read into its own buffer");
}

#[test]
fn names_and_properties_that_are_not_text_are_just_bytes() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    let fields = [short("c1"), tagged(1, 1), short(b"\xFF"), short(b"k\0\xFE")].concat();
    rig.broker_says(&[method(1, DELIVER, &fields), content(1, b"\x20\0\0\0\0\x03\x01k?", b"", FRAME_MAX)].concat());
    let Poll::Ready(Ok(taken)) = rig.deliveries(key, consumer) else { panic!("no delivery") };
    assert_eq!((taken[0].exchange(), taken[0].routing_key()), (&b"\xFF"[..], &b"k\0\xFE"[..]));
    assert!(taken[0].redelivered);
}

#[test]
fn the_messages_of_two_channels_may_interleave() {
    let mut rig = Rig::new();
    let keys = [rig.lease(1), rig.lease(2)];
    let consumers = keys.map(|key| rig.consume(key));
    let header = |channel| frame(2, channel, &[0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0]);
    rig.broker_says(&[deliver(1, "c1", 1), deliver(2, "c1", 1), header(2), frame(8, 0, &[]), header(1)].concat());
    rig.broker_says(&[frame(3, 1, b"a"), frame(3, 2, b"x"), frame(3, 1, b"b"), frame(3, 2, b"y")].concat());
    for (index, body) in ["ab", "xy"].into_iter().enumerate() {
        let bodies = rig.deliveries(keys[index], consumers[index]).map_ok(|taken| taken[0].body.clone());
        assert_eq!(bodies, Poll::Ready(Ok(body.into())));
    }
}

#[test]
fn a_cancelled_consumer_still_gives_what_came_before_the_answer() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    rig.channel(key).cancel(consumer);
    rig.channel(key).cancel(consumer);
    assert_eq!(rig.written(), method(1, CANCEL, b"\x02c1\0"));

    rig.broker_says(&delivery(1, "c1", 1, b"crossing"));
    assert_eq!(rig.channel(key).poll_cancelled(consumer), Poll::Pending);
    rig.broker_says(&[method(1, CANCEL_OK, b"\x02c1"), delivery(1, "c1", 2, b"late")].concat());
    assert_eq!(rig.tags(key, consumer), Poll::Ready(Ok(vec![1])));
    assert_eq!(rig.tags(key, consumer), Poll::Ready(Ok(vec![])));
    assert_eq!(rig.written(), hand_back(1, 2));
}

#[test]
fn crossing_cancels_end_the_consumer_once_and_leave_the_next_alone() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let first = rig.consume(key);
    rig.channel(key).cancel(first);
    rig.broker_says(&method(1, CANCEL, b"\x02c1\x01"));
    assert_eq!(rig.channel(key).poll_cancelled(first), Poll::Ready(Ok(())));

    let second = rig.consume(key);
    rig.broker_says(&method(1, CANCEL_OK, b"\x02c1"));
    rig.channel(key).drop_consumer(first, VecDeque::new());
    assert_eq!(rig.tags(key, second), Poll::Pending);
    assert_eq!(rig.written(), b"");
}

#[test]
fn a_cancel_of_the_brokers_is_answered_only_if_it_asks_for_that() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    rig.consume(key);
    rig.consume(key);
    rig.broker_says(&[method(1, CANCEL, b"\x02c1\x01"), method(1, CANCEL, b"\x02c2\0")].concat());
    assert_eq!(rig.written(), method(1, CANCEL_OK, b"\x02c2"));
}

#[test]
fn a_dropped_consumer_is_cancelled_and_all_that_it_never_gave_out_goes_back() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let consumer = rig.consume(key);
    rig.broker_says(&delivery(1, "c1", 1, b"taken, and not given out"));
    let Poll::Ready(Ok(unread)) = rig.deliveries(key, consumer) else { panic!("no delivery") };
    rig.broker_says(&delivery(1, "c1", 2, b"waiting"));
    rig.channel(key).drop_consumer(consumer, unread.into());
    rig.broker_says(&delivery(1, "c1", 3, b"crossing"));
    let cancel = method(1, CANCEL, b"\x02c1\0");
    assert_eq!(rig.written(), [cancel, hand_back(1, 1), hand_back(1, 2), hand_back(1, 3)].concat());
}

#[test]
fn what_a_dropped_consumer_without_acks_was_sent_is_not_settled() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let options = ConsumeOptions { no_ack: true, ..ConsumeOptions::default() };
    let (consumer, _) = rig.channel(key).consume("q", &options).unwrap();
    rig.written();
    rig.broker_says(&delivery(1, "n1", 1, b"waiting"));
    rig.channel(key).drop_consumer(consumer, VecDeque::new());
    rig.broker_says(&delivery(1, "n1", 2, b"crossing"));
    assert_eq!(rig.written(), method(1, CANCEL, b"\x02n1\0"));
}

#[test]
fn the_message_of_an_abandoned_get_goes_back_and_is_not_the_next_gets() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let [early, late, kept] = [(); 3].map(|()| rig.channel(key).call(Call::Get { queue: "q" }).unwrap());
    rig.written();
    rig.channel(key).abandon_call(early);
    rig.broker_says(&[get_ok(1, 1, b"a"), get_ok(1, 2, b"b"), method(1, GET_EMPTY, &[0])].concat());
    rig.channel(key).abandon_call(late);
    assert_eq!(rig.channel(key).poll_reply(kept), Poll::Ready(Ok(Reply::Done)));
    assert_eq!(rig.written(), [hand_back(1, 1), hand_back(1, 2)].concat());
}

#[test]
fn replies_of_different_kinds_may_overtake_each_other() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let (_, consume) = rig.channel(key).consume("q", &ConsumeOptions::default()).unwrap();
    let prefetch = rig.channel(key).call(Call::SetPrefetch(3)).unwrap();
    rig.broker_says(&method(1, QOS_OK, &[]));
    assert_eq!(rig.channel(key).poll_reply(consume), Poll::Pending);
    assert_eq!(rig.channel(key).poll_reply(prefetch), Poll::Ready(Ok(Reply::Done)));
    rig.broker_says(&method(1, CONSUME_OK, b"\x02c1"));
    assert_eq!(rig.channel(key).poll_reply(consume), Poll::Ready(Ok(Reply::Done)));
}

#[test]
fn a_call_that_cannot_be_a_frame_is_refused_and_writes_nothing() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let huge = ConsumeOptions { arguments: vec![0; FRAME_MAX], ..ConsumeOptions::default() };
    assert!(matches!(rig.channel(key).consume("q", &huge), Err(BrokerError::Invalid(_))));
    for queue in ["", "a\0b", &"q".repeat(256)] {
        assert!(matches!(rig.channel(key).call(Call::Get { queue }), Err(BrokerError::Invalid(_))));
    }
    assert_eq!(rig.written(), b"");
}
