use super::*;
use crate::engine::SocketState;

#[test]
fn chained_ttls_add_up_exactly_in_one_advance() {
    let mut rig = Rig::new(Config::default());
    for level in 0..200 {
        rig.declare(dying_into(
            QueueSpec::new(level.to_string()).argument("x-message-ttl", 10),
            &(level + 1).to_string(),
        ));
    }
    rig.declare(QueueSpec::new("200"));
    rig.publish(Message::new("", "0", "late"));
    rig.advance(1999);
    assert_eq!((rig.ready("199"), rig.ready("200")), (1, 0));
    rig.advance(1);
    assert_eq!(rig.ready("200"), 1);
}

#[test]
fn a_delivery_made_during_an_advance_has_its_whole_time_out_afterwards() {
    let mut rig = Rig::new(Config::default());
    rig.declare(dying_into(QueueSpec::new("wait").argument("x-message-ttl", 1000), "work"));
    rig.declare(QueueSpec::new("work"));
    let client = rig.connect(0);
    rig.consume(client, "work");
    rig.publish(Message::new("", "wait", "job"));
    rig.advance(24 * 3_600_000);
    rig.advance(1_799_999);
    assert_eq!(rig.hear(client).methods, [method::BASIC_DELIVER]);
    rig.advance(1);
    assert_eq!(rig.hear(client).methods, [method::CHANNEL_CLOSE]);
    assert_eq!(rig.ready("work"), 1);
}

#[test]
fn heartbeats_follow_real_time_alone() {
    let mut rig = Rig::new(Config::default());
    let client = rig.connect(2);
    rig.advance(3_600_000);
    assert_eq!(rig.hear(client).heartbeats, 0);
    let mut heartbeats = 0;
    for second in 1..=4 {
        rig.with(|engine| engine.set_time(Duration::from_secs(second)));
        heartbeats += rig.hear(client).heartbeats;
    }
    assert_eq!(heartbeats, 4, "one for each half interval");
    assert_eq!(rig.engine.socket_state(client), SocketState::Open { reading: true });
    rig.with(|engine| engine.set_time(Duration::from_secs(5)));
    assert_eq!(rig.engine.socket_state(client), SocketState::Dropped);
}

#[test]
fn a_muted_connection_loses_its_deliveries_but_keeps_its_socket() {
    let mut rig = Rig::new(Config::default());
    rig.declare(QueueSpec::new("work"));
    let client = rig.connect(2);
    rig.consume(client, "work");
    rig.publish(Message::new("", "work", "job"));
    rig.engine.mute_connections(|_| true);
    (1..=5).for_each(|second| rig.with(|engine| engine.set_time(Duration::from_secs(second))));
    assert_eq!((rig.ready("work"), rig.engine.socket_state(client)), (1, SocketState::Muted));
    rig.engine.unmute_connections();
    assert_eq!(rig.engine.socket_state(client), SocketState::Dropped);
}

#[test]
fn an_idle_engine_asks_for_no_wake_up() {
    let mut rig = Rig::new(Config::default());
    rig.declare(QueueSpec::new("work"));
    rig.connect(0);
    rig.publish(Message::new("", "work", "job"));
    assert_eq!(rig.engine.next_deadline(), None);
    rig.with(|engine| engine.advance(Duration::MAX));
    assert_eq!(rig.ready("work"), 1, "a message with no TTL outlasts any advance");
}
