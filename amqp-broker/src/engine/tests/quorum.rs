//! What RabbitMQ's quorum queues do by chance or after minutes, so no transcript can hold it.

use super::*;
use crate::config::SLOW_QUORUM_WRITE_TIME;
use crate::engine::Level;
use crate::{Binding, Policy};

fn slow_disk(queue: QueueSpec) -> (Rig, ConnectionId) {
    let mut rig = Rig::new(Config { slow_quorum: true, ..Config::default() });
    rig.declare(queue);
    let client = rig.connect(0);
    (rig, client)
}

/// Lets real time pass until the end of so many writes.
fn write(rig: &mut Rig, writes: u32) {
    rig.with(|engine| engine.set_time(SLOW_QUORUM_WRITE_TIME * writes));
}

#[test]
fn a_confirm_waits_for_the_log() {
    let (mut rig, client) = slow_disk(quorum("work"));
    rig.send(client, method::CONFIRM_SELECT, |out| out.u8(1));
    rig.send_message(client, "work");
    assert!(rig.hear(client).methods.is_empty());
    write(&mut rig, 1);
    assert_eq!(rig.hear(client).methods, [method::BASIC_ACK]);
}

#[test]
fn a_burst_overshoots_the_length_limit() {
    let (mut rig, client) =
        slow_disk(quorum("work").argument("x-max-length", 2).argument("x-overflow", "reject-publish"));
    (0..10).for_each(|_| rig.send_message(client, "work"));
    write(&mut rig, 1);
    rig.send_message(client, "work");
    assert_eq!(rig.ready("work"), 10);
}

#[test]
fn an_ack_and_a_cancel_use_up_a_delivery_that_nobody_saw() {
    let (mut rig, client) = slow_disk(dying_into(quorum("work").argument("x-delivery-limit", 0), "dead"));
    rig.declare(QueueSpec::new("dead"));
    ["first", "second"].into_iter().for_each(|body| _ = rig.publish(Message::new("", "work", body)));
    rig.send(client, method::BASIC_QOS, |out| out.u32(0).u16(1).u8(0));
    rig.send(client, method::BASIC_CONSUME, |out| out.u16(0).short("work").short("tag").u8(0b1000).u32(0));
    write(&mut rig, 1);
    assert_eq!(rig.hear(client).headers.len(), 1);

    rig.send(client, method::BASIC_ACK, |out| out.u64(1).u8(0));
    rig.send(client, method::BASIC_CANCEL, |out| out.short("tag").u8(1));
    write(&mut rig, 2);
    assert_eq!(rig.hear(client).headers.len(), 0);
    assert_eq!((rig.ready("work"), rig.ready("dead")), (0, 1));
}

#[test]
fn a_consumer_loses_no_more_acks_than_its_prefetch_has_over_33() {
    for (prefetch, lost) in [(1, 0), (33, 0), (100, 67)] {
        let mut rig = Rig::new(Config::default());
        rig.declare(quorum("work"));
        (0..100).for_each(|_| _ = rig.publish(Message::new("", "work", "job")));
        let client = rig.connect(0);
        rig.send(client, method::BASIC_QOS, |out| out.u32(0).u16(prefetch).u8(0));
        rig.consume(client, "work");
        (1..=100).for_each(|tag| rig.send(client, method::BASIC_ACK, |out| out.u64(tag).u8(0)));
        rig.with(|engine| engine.disconnected(client));
        assert_eq!(rig.ready("work"), lost);
        assert_eq!(rig.engine.overview(rig.vhost).counters.acked, 100 - lost as u64);
    }
}

#[test]
fn a_kept_dead_letter_follows_a_corrected_policy_and_reaches_each_queue_once() {
    let mut rig = Rig::new(Config::default());
    let vhost = rig.vhost;
    let dead_letter_to = |rig: &mut Rig, exchange: &str| {
        let policy = Policy::new("dead", "^work$").set("dead-letter-exchange", exchange).set("message-ttl", 5);
        let policy = policy.set("dead-letter-strategy", "at-least-once").set("overflow", "reject-publish");
        rig.with(|engine| engine.set_policy(vhost, Level::Regular, policy)).unwrap();
    };
    rig.declare(quorum("work"));
    rig.declare(QueueSpec::new("open"));
    rig.declare(QueueSpec::new("full").argument("x-max-length", 0).argument("x-overflow", "reject-publish"));
    ["open", "full"]
        .into_iter()
        .for_each(|queue| rig.scope().bind(Binding::queue("amq.direct", queue, "work")).unwrap());
    dead_letter_to(&mut rig, "typo");
    rig.publish(Message::new("", "work", "job"));
    rig.advance(5);

    dead_letter_to(&mut rig, "amq.direct");
    (0..3).for_each(|_| rig.advance(180_000));
    assert_eq!(rig.ready("open"), 1);
}
