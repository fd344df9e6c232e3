//! Publishes, confirms and returns.

use bytes::Bytes;

use super::*;
use crate::{Notice, Publication, Return};

fn publication(properties: &[u8], body: &Bytes) -> Publication {
    let write = |out: &mut Vec<u8>| {
        out.extend_from_slice(properties);
        Ok(())
    };
    Publication::new("orders", "placed", true, write, body.clone()).unwrap()
}

#[test]
fn a_publish_is_framed_as_the_specification_has_it_at_every_size() {
    let mut rig = Rig::new();
    let key = rig.lease(3);
    for size in [0, 1, 4096, 4097, FRAME_MAX - 8, FRAME_MAX - 7, 5 * FRAME_MAX] {
        let body: Bytes = (0..size).map(|index| (index % 251) as u8).collect();
        rig.channel(key).publish(&publication(b"\x10\0\x02", &body)).unwrap();
        let publish = method(3, PUBLISH, b"\0\0\x06orders\x06placed\x01");
        assert!(rig.written() == [publish, content(3, b"\x10\0\x02", &body, FRAME_MAX)].concat(), "{size} bytes");
    }
}

#[test]
fn a_large_body_is_written_from_where_it_is() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let body = Bytes::from(vec![7; 5000]);
    rig.channel(key).publish(&publication(&[0, 0], &body)).unwrap();
    let mut slices = [IoSlice::new(&[]); 3];
    rig.machine.outbound.peek(&mut slices);
    assert_eq!(slices[1].as_ptr_range(), body.as_ptr_range());
}

#[test]
fn properties_that_do_not_fit_a_frame_fail_that_publish_alone() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let with_properties = |size| publication(&vec![0; size], &Bytes::new());
    assert!(matches!(rig.channel(key).publish(&with_properties(FRAME_MAX - 19)), Err(BrokerError::Invalid(_))));
    assert_eq!(rig.written(), b"");
    rig.channel(key).publish(&with_properties(FRAME_MAX - 20)).unwrap();
}

#[test]
fn returns_confirms_and_the_close_are_told_in_the_brokers_order() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    let returned = [&312_u16.to_be_bytes()[..], &short("NO_ROUTE"), &short("orders"), &short("placed")].concat();
    let close = method(1, CLOSE, &reason(404, "gone"));
    rig.broker_says(&[method(1, ACK, &tagged(2, 1)), method(1, RETURN, &returned)].concat());
    rig.broker_says(&[content(1, &[0, 0], b"back", FRAME_MAX), method(1, NACK, &tagged(3, 0))].concat());
    rig.broker_says(&[&method(1, ACK, &tagged(0, 1))[..], &close].concat());

    let returned = Return {
        code: 312,
        text: "NO_ROUTE".into(),
        exchange: "orders".into(),
        routing_key: "placed".into(),
        properties: vec![0, 0].into(),
        body: "back".into(),
    };
    let notices = vec![
        Notice::Confirmed { numbers: 1..=2, ack: true },
        Notice::Returned(Box::new(returned)),
        Notice::Confirmed { numbers: 3..=3, ack: false },
        Notice::Confirmed { numbers: 1..=u64::MAX, ack: true },
    ];
    assert_eq!(rig.channel(key).poll_notices(), Poll::Ready(Ok(notices)));
    assert_eq!(rig.channel(key).poll_notices(), Poll::Ready(Err(refused(404, "gone"))));
    assert_eq!(rig.control_reads(), close);
}

#[test]
fn there_is_no_room_while_the_socket_is_behind_or_the_broker_blocks() {
    let mut rig = Rig::new();
    let key = rig.lease(1);
    rig.channel(key).publish(&publication(&[0, 0], &vec![0; 1 << 20].into())).unwrap();
    assert!(!rig.machine.has_room());
    rig.written();
    assert!(rig.machine.has_room());

    rig.broker_says(&method(0, BLOCKED, &short("low on memory")));
    assert_eq!((rig.machine.has_room(), rig.machine.blocked()), (false, Some("low on memory")));
    rig.broker_says(&method(0, UNBLOCKED, &[]));
    assert_eq!((rig.machine.has_room(), rig.machine.blocked()), (true, None));
}
