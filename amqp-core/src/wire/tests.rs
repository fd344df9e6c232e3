use std::time::Duration;

use super::*;
use crate::{MessageProperties, Table, Value};

fn random_bytes(rng: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    let alphabet = [0, 1, b'a', b'F', b'A', b'S', 0x80, 0x8F, 0xBC, 0xBF, 0xC3, 0xF4, 0xFF];
    (0..rng.usize(..=most)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    let mut frame = vec![kind, 0, 1];
    sized(&mut frame, |out| out.extend_from_slice(payload));
    frame.push(FRAME_END);
    frame
}

fn encoded(properties: &MessageProperties) -> Vec<u8> {
    let mut out = Vec::new();
    encode::write_properties(&mut out, properties).unwrap();
    out
}

fn content_header(body_size: u64, properties: &[u8]) -> Vec<u8> {
    frame(FRAME_HEADER, &[&[0, 60, 0, 0], &body_size.to_be_bytes()[..], properties].concat())
}

#[test]
fn any_short_string_survives_a_round_trip() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let bytes = random_bytes(&mut rng, 12);
        assert_eq!(short_string::unescape(&escape(&bytes)), bytes);
    }
}

#[test]
fn every_field_type_survives_a_round_trip() {
    let mut properties = MessageProperties {
        correlation_id: Some(escape(&[0xFF; 255])),
        expiration: Some(Duration::from_millis(1500)),
        priority: Some(3),
        ..MessageProperties::default()
    };
    let values = vec![
        Value::Bool(true),
        Value::I8(-1),
        Value::U8(200),
        Value::I16(-2),
        Value::U16(60_000),
        Value::I32(-3),
        Value::U32(u32::MAX),
        Value::I64(i64::MIN),
        Value::F32(1.5),
        Value::F64(-2.5),
        Value::Decimal { scale: 2, value: 314 },
        Value::Decimal { scale: 2, value: -314 },
        Value::String("é".into()),
        Value::BinaryString(vec![0xFF]),
        Value::Bytes(vec![0, 1]),
        Value::Timestamp(7),
        Value::Table(Table::new()),
        Value::Void,
    ];
    properties.headers.insert(escape(b"key\xFE"), Value::Array(values));
    assert_eq!(decode_properties(&encoded(&properties)), (properties, true));
}

#[test]
fn an_unknown_field_type_keeps_its_bytes_and_the_other_properties() {
    let bytes = [&(flag::HEADERS | flag::MESSAGE_ID).to_be_bytes()[..], b"\0\0\0\x03\x01k?", b"\x02id"].concat();
    let (properties, whole) = decode_properties(&bytes);
    assert!(!whole);
    assert_eq!(properties.message_id.as_deref(), Some("id"));
    assert_eq!(properties.headers.get(UNREADABLE_HEADERS), Some(&Value::Bytes(b"\x01k?".to_vec())));
}

#[test]
fn whatever_is_read_can_be_written_again() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let (properties, _) = decode_properties(&random_bytes(&mut rng, 40));
        assert_eq!(decode_properties(&encoded(&properties)).0, properties);
    }
}

/// The frames of a message whose body is cut every `frame_size` bytes.
fn content_frames(properties: &[u8], body: &[u8], frame_size: usize) -> Vec<u8> {
    let bodies = body.chunks(frame_size).flat_map(|chunk| frame(FRAME_BODY, chunk));
    content_header(body.len() as u64, properties).into_iter().chain(bodies).collect()
}

fn rewritten_in_pieces(from_lapin: &[u8], size: usize) -> Vec<u8> {
    let (mut outbound, mut sent) = (Outbound::default(), Vec::new());
    [b"AMQP\0\0\x09\x01", from_lapin].concat().chunks(size).for_each(|chunk| outbound.rewrite(chunk, &mut sent));
    sent.split_off(8)
}

#[test]
fn properties_reach_their_header_wherever_writes_are_split() {
    let (mut from_lapin, mut expected) = (Vec::new(), Vec::new());
    for body in [&b""[..], b"a", b"abc", b"abcdefghijklmnopq"] {
        let (message, mut content) = (crate::Message::new(body), Vec::new());
        encode_content(&message.properties, body, &mut content).unwrap();
        from_lapin.extend([content_frames(b"\0\0", &content, 10), frame(8, b"")].concat());

        let (first, rest) = body.split_at(body.len().min(3));
        expected.extend(content_header(body.len() as u64, &encoded(&message.properties)));
        expected.extend(first.chunks(3).chain(rest.chunks(10)).flat_map(|chunk| frame(FRAME_BODY, chunk)));
        expected.extend(frame(8, b""));
    }
    for size in 1..from_lapin.len() {
        assert_eq!(rewritten_in_pieces(&from_lapin, size), expected, "in writes of {size}");
    }
}

#[test]
fn a_header_whose_body_lapin_dropped_leaves_the_next_frame_alone() {
    let close_ok = frame(FRAME_METHOD, b"\0\x14\0\x29");
    assert_eq!(rewritten_in_pieces(&[&content_header(9, b"\0\0"), &close_ok[..]].concat(), 5), close_ok);
}

#[test]
fn nothing_follows_a_close_ok_on_its_channel_until_that_is_opened_again() {
    let [close_ok, open, publish] = [&b"\0\x14\0\x29"[..], b"\0\x14\0\x0a\0", b"\0\x3c\0\x28\0\0\0\x01k\0"]
        .map(|method| frame(FRAME_METHOD, method));
    let (content, mut elsewhere) = (content_frames(b"\0\0", b"\0\0\0\x02\0\0body", 8), publish.clone());
    elsewhere[2] += 1;
    let from_lapin = [&close_ok[..], &publish, &content, &elsewhere, &publish, &open, &publish].concat();
    let expected = [close_ok, elsewhere, open, publish].concat();
    for size in 1..from_lapin.len() {
        assert_eq!(rewritten_in_pieces(&from_lapin, size), expected, "in writes of {size}");
    }
}

#[test]
fn a_return_is_taken_out_of_the_stream() {
    let method = frame(FRAME_METHOD, b"\0\x3c\0\x32\x01\x38\x08NO_ROUTE\x01e\x01k");
    let frames = [method, content_header(2, b"\0\0"), frame(FRAME_BODY, b"a"), frame(FRAME_BODY, b"b")].concat();
    let (mut inbound, mut out) = (Inbound::default(), Vec::new());
    inbound.rewrite(&frames, &mut out).unwrap();
    assert!(out.is_empty());
    let [(1, Signal::Returned(returned))] = &inbound.signals[..] else { panic!("one return on channel 1") };
    assert_eq!((returned.code, &*returned.routing_key, &returned.message.body[..]), (312, "k", &b"ab"[..]));
}

#[test]
fn a_delivery_comes_out_whole_wherever_reads_are_split() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut properties = MessageProperties::default();
        properties.headers.insert("h", Value::Bytes(vec![1; rng.usize(..9000)]));
        let body = vec![2; [0, rng.usize(..9000)][rng.usize(..2)]];
        let deliver = b"\0\x3c\0\x3c\x01c\0\0\0\0\0\0\0\x07\x01";
        let method = frame(FRAME_METHOD, &[&deliver[..], b"\x02ex\x02k\xFF"].concat());
        let frames = [method, content_frames(&encoded(&properties), &body, 4088)].concat();

        let (mut inbound, mut out) = (Inbound::default(), Vec::new());
        let used = inbound.rewrite(&frames[..rng.usize(..=frames.len())], &mut out).unwrap();
        inbound.rewrite(&frames[used..], &mut out).unwrap();

        let (mut reader, mut payloads) = (reader::Reader(&out), Vec::new());
        while reader.take(3).is_some() {
            payloads.push(reader.long().unwrap());
            assert_eq!(reader.u8(), Some(FRAME_END));
        }
        assert!(payloads.iter().all(|payload| payload.len() <= 4088));
        assert_eq!(payloads[0], [&deliver[..], &[0; 2]].concat());
        let data = payloads[2..].concat();
        assert_eq!(payloads[1][4..], [&(data.len() as u64).to_be_bytes()[..], &[0; 2]].concat());
        let Incoming { message, info, readable } = split_preamble(data, "q".into());
        assert_eq!((message, readable), (crate::Message { body: body.into(), properties }, true));
        assert_eq!(info, crate::DeliveryInfo::new("q", "ex", escape(b"k\xFF")));
    }
}
