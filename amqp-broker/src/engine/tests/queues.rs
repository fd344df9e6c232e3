use super::*;
use crate::{Binding, ExchangeSpec, Properties};

fn rules_4_3() -> Rig {
    Rig::new(Config { rules_4_3: true, ..Config::default() })
}

#[test]
fn a_fanout_shares_one_body() {
    let mut rig = Rig::new(Config::default());
    for name in (0..100).map(|number| number.to_string()) {
        rig.declare(QueueSpec::new(&name));
        rig.scope().bind(Binding::queue("amq.fanout", name, "")).unwrap();
    }
    rig.publish(Message::new("amq.fanout", "", vec![0; 1 << 20]));
    let mut body_of = |queue| rig.scope().peek(queue, 1).unwrap()[0].message.body.as_ptr();
    assert_eq!(body_of("0"), body_of("99"));
    assert!(rig.engine.cx.memory.bytes() < (1 << 20) + 10_000);
}

#[test]
fn a_local_random_exchange_gives_each_message_to_one_classic_queue() {
    let mut rig = Rig::new(Config::default());
    rig.scope().declare_exchange(ExchangeSpec::new("random", "x-local-random")).unwrap();
    [QueueSpec::new("a"), QueueSpec::new("b"), quorum("c")].into_iter().for_each(|queue| rig.declare(queue));
    let bind = |(queue, key)| rig.scope().bind(Binding::queue("random", queue, key)).is_ok();
    assert_eq!([("a", ""), ("b", ""), ("b", "key"), ("c", "")].map(bind), [true, true, false, false]);
    (0..100).for_each(|_| assert!(rig.publish(Message::new("random", "any", ""))));
    assert_eq!(rig.ready("a") + rig.ready("b"), 100);
    assert!((25..75).contains(&rig.ready("a")));
}

#[test]
fn undelivered_dead_letters_hold_up_later_ones() {
    let mut rig = Rig::new(Config::default());
    let source = quorum("source").argument("x-dead-letter-exchange", "").argument("x-message-ttl", 5);
    rig.declare(source.argument("x-overflow", "reject-publish").argument("x-dead-letter-strategy", "at-least-once"));
    rig.declare(QueueSpec::new("present"));
    rig.scope().bind(Binding::queue("amq.fanout", "source", "")).unwrap();
    for (missing, arrived) in [(31, 1), (1, 1)] {
        (0..missing).for_each(|_| _ = rig.publish(Message::new("amq.fanout", "missing", "")));
        rig.publish(Message::new("amq.fanout", "present", ""));
        rig.advance(5);
        assert_eq!(rig.ready("present"), arrived);
    }
}

#[test]
fn a_full_outbox_stops_deliveries_until_it_is_written() {
    let mut rig = Rig::new(Config::default());
    rig.declare(QueueSpec::new("work"));
    let client = rig.connect(0);
    rig.consume(client, "work");
    (0..100).for_each(|_| _ = rig.publish(Message::new("", "work", vec![0; 100_000])));
    assert_eq!(rig.ready("work"), 89, "the eleventh delivery fills a mebibyte");
    let delivered: usize = (0..100).map(|_| rig.hear(client).headers.len()).sum();
    assert_eq!((delivered, rig.ready("work")), (100, 0));
}

#[test]
fn at_least_once_keeps_a_dead_letter_until_its_queue_exists() {
    let mut rig = Rig::new(Config::default());
    let source = dying_into(quorum("source"), "parked").argument("x-message-ttl", 5);
    rig.declare(source.argument("x-overflow", "reject-publish").argument("x-dead-letter-strategy", "at-least-once"));
    rig.publish(Message::new("", "source", "precious"));
    rig.advance(10_000_000_000);
    rig.declare(QueueSpec::new("parked"));
    assert_eq!(rig.ready("parked"), 0);
    rig.advance(180_000);
    assert_eq!(rig.ready("parked"), 1);
}

#[test]
fn under_4_3_only_a_reject_counts_toward_the_delivery_limit() {
    let mut rig = rules_4_3();
    rig.declare(dying_into(quorum("work").argument("x-delivery-limit", 1), "dead"));
    rig.declare(QueueSpec::new("dead"));
    let client = rig.connect(0);
    rig.consume(client, "work");
    rig.publish(Message::new("", "work", "job"));
    (1..=3).for_each(|tag| rig.send(client, method::BASIC_NACK, |out| out.u64(tag).u8(0b10)));
    rig.send(client, method::BASIC_REJECT, |out| out.u64(4).u8(1));
    let last = rig.hear(client).headers.pop().unwrap();
    assert_eq!((last.integer("x-acquired-count"), last.integer("x-delivery-count")), (Some(4), Some(1)));
    rig.send(client, method::BASIC_REJECT, |out| out.u64(5).u8(1));
    assert_eq!(rig.ready("dead"), 1);
}

#[test]
fn under_4_3_a_time_out_cancels_the_consumer_and_a_late_ack_is_harmless() {
    let mut rig = rules_4_3();
    rig.declare(quorum("work").argument("x-consumer-timeout", 1000));
    let client = rig.connect(0);
    rig.consume(client, "work");
    rig.publish(Message::new("", "work", "job"));
    rig.advance(1000);
    rig.send(client, method::BASIC_ACK, |out| out.u64(1).u8(0));
    assert_eq!(rig.hear(client).methods, [method::BASIC_DELIVER, method::BASIC_CANCEL]);
    assert_eq!(rig.ready("work"), 1);
}

#[test]
fn under_4_3_retries_back_off_up_to_their_maximum() {
    let mut rig = rules_4_3();
    let retrying = quorum("work").argument("x-delayed-retry-type", "failed").argument("x-delayed-retry-min", 100);
    rig.declare(retrying.argument("x-delayed-retry-max", 250));
    let client = rig.connect(0);
    rig.consume(client, "work");
    rig.publish(Message::new("", "work", "job"));
    assert_eq!(rig.hear(client).headers.len(), 1);
    for (tag, delay) in [(1, 100), (2, 200), (3, 250)] {
        rig.send(client, method::BASIC_REJECT, |out| out.u64(tag).u8(1));
        rig.advance(delay - 1);
        assert_eq!(rig.hear(client).headers.len(), 0);
        rig.advance(1);
        assert_eq!(rig.hear(client).headers.len(), 1);
    }
}

#[test]
fn under_4_3_quorum_priorities_are_strict_and_transient_queues_are_refused() {
    let mut rig = rules_4_3();
    rig.declare(quorum("work"));
    for priority in [Some(1), None, Some(9), Some(30)] {
        rig.publish(Message {
            properties: Properties { priority, ..Properties::default() },
            ..Message::new("", "work", "")
        });
    }
    let queued = rig.scope().peek("work", 9).unwrap();
    let order: Vec<_> = queued.iter().map(|queued| queued.message.properties.priority).collect();
    assert_eq!(order, [Some(30), Some(9), None, Some(1)]);
    let refused = rig.scope().declare_shared_queue(QueueSpec { durable: false, ..QueueSpec::new("transient") });
    assert_eq!(refused.unwrap_err().to_close().code, 541);
}

#[test]
fn guest_logs_in_only_from_loopback() {
    let mut rig = Rig::new(Config::default());
    rig.engine.add_unrestricted_user("app", crate::engine::Password::new("secret"));
    let accepts = |user, password: &str, from: &str| {
        rig.engine.log_in(user, password.as_bytes(), from.parse().unwrap()).is_some()
    };
    assert!(!accepts("guest", "guest", "192.0.2.1"));
    assert!(accepts("guest", "guest", "::ffff:127.0.0.1"));
    assert!(accepts("app", "secret", "192.0.2.1"));
    assert!(!accepts("app", "secre", "192.0.2.1"));
}

#[test]
fn a_dead_letter_with_no_route_is_counted() {
    let mut rig = Rig::new(Config::default());
    rig.declare(dying_into(QueueSpec::new("work").argument("x-max-length", 0), "absent"));
    assert!(rig.publish(Message::new("", "work", "job")));
    assert_eq!(rig.engine.overview(rig.vhost).unroutable, 1);
}

#[test]
fn dead_letters_that_multiply_are_worked_off_between_requests() {
    let mut rig = Rig::new(Config::default());
    for name in (0..12).map(|number| number.to_string()) {
        rig.declare(QueueSpec::new(&name).argument("x-max-length", 0).argument("x-dead-letter-exchange", "amq.fanout"));
        rig.scope().bind(Binding::queue("amq.fanout", name, "")).unwrap();
    }
    let dead_letters = |rig: &mut Rig| rig.engine.overview(rig.vhost).counters.dead_lettered;
    rig.publish(Message::new("amq.fanout", "", "job"));
    let in_one_step = dead_letters(&mut rig);
    assert!((12..20_000).contains(&in_one_step), "{in_one_step}");

    rig.with(|engine| engine.set_time(Duration::from_millis(1)));
    assert!((in_one_step + 1..in_one_step + 1000).contains(&dead_letters(&mut rig)));
}
