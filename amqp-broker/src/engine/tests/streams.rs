use super::*;
use crate::Keep;

fn stream(name: &str) -> QueueSpec {
    QueueSpec::new(name).argument("x-queue-type", "stream")
}

#[test]
fn old_segments_go_within_an_hour_with_no_publish() {
    let mut rig = Rig::new(Config::default());
    rig.declare(stream("log").argument("x-max-age", "10m").argument("x-stream-max-segment-size-bytes", 1));
    for _ in 0..3 {
        rig.advance(1);
        rig.publish(Message::new("", "log", "event"));
    }
    rig.advance(3_599_999);
    assert_eq!(rig.ready("log"), 3);
    rig.advance(1);
    assert_eq!(rig.ready("log"), 1, "the segment that is being written stays");
    assert_eq!(rig.engine.next_deadline(), None);
}

#[test]
fn a_restart_keeps_transient_messages_and_their_offsets() {
    let mut rig = Rig::new(Config::default());
    rig.declare(stream("log"));
    rig.publish(Message::new("", "log", "before"));
    rig.with(|engine| engine.restart(Keep::Durable));
    rig.publish(Message::new("", "log", "after"));
    let stored = rig.scope().peek("log", 9).unwrap();
    let offsets: Vec<_> = stored.iter().map(|it| it.message.properties.headers.integer("x-stream-offset")).collect();
    assert_eq!(offsets, [Some(0), Some(1)]);
}

#[test]
fn a_stream_is_idle_once_its_readers_have_settled_its_end() {
    let mut rig = Rig::new(Config::default());
    rig.declare(stream("log"));
    let client = rig.connect(0);
    rig.send(client, method::BASIC_QOS, |out| out.u32(0).u16(1).u8(0));
    rig.consume(client, "log");
    (0..2).for_each(|_| _ = rig.publish(Message::new("", "log", "event")));
    for tag in 1..=2 {
        assert!(!rig.engine.is_idle(rig.vhost));
        rig.send(client, method::BASIC_ACK, |out| out.u64(tag).u8(0));
    }
    assert!(rig.engine.is_idle(rig.vhost));
    assert_eq!(rig.ready("log"), 2);
}
