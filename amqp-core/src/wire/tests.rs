use std::time::Duration;

use super::*;
use crate::{MessageProperties, Table, Value};

fn random_bytes(rng: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    let alphabet = [0, 1, b'a', b'F', b'A', b'S', 0x80, 0x8F, 0xBC, 0xBF, 0xC3, 0xF4, 0xFF];
    (0..rng.usize(..=most)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn encoded(properties: &MessageProperties) -> Vec<u8> {
    let mut out = Vec::new();
    encode::write_properties(&mut out, properties).unwrap();
    out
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
