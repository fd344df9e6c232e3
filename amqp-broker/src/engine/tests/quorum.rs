//! Quorum queues on a slow disk. RabbitMQ does all this by chance, so no transcript can hold it.

use super::*;
use crate::config::SLOW_QUORUM_WRITE_TIME;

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
