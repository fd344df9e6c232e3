use std::time::{Duration, UNIX_EPOCH};

use amqp_core::{ConversionError, DeliveryMode, FromValue, Message, Table, Value};
use serde_json::json;

use crate::{assert_fails_with, for_seeds};

fn read<T: FromValue>(value: impl Into<Value>) -> Result<T, ConversionError> {
    T::from_value(&value.into())
}

#[test]
fn an_integer_header_reads_the_same_however_it_was_sent() {
    let spellings = [
        Value::I8(7),
        Value::U8(7),
        Value::I16(7),
        Value::U16(7),
        Value::I32(7),
        Value::U32(7),
        Value::I64(7),
        Value::F32(7.0),
        Value::F64(7.0),
        Value::Decimal { scale: 2, value: 700 },
        " 7\r\n".into(),
        "7.0".into(),
        b"7".into(),
    ];
    for value in spellings {
        assert_eq!(read::<u8>(&value), Ok(7), "{value:?}");
        assert_eq!(read::<f64>(&value), Ok(7.0), "{value:?}");
    }
}

#[test]
fn a_reading_that_would_change_or_guess_the_value_is_refused() {
    for value in [Value::F64(7.5), Value::F64(1e17), Value::F64(f64::NAN), "1.000".into(), "".into(), true.into()] {
        assert_fails_with(read::<i64>(value), "expected an integer");
    }
    assert_fails_with(read::<u32>(-1), "fits u32, found \"-1\"");
    assert_fails_with(read::<bool>(2), "true or false");
    assert_fails_with(read::<String>(Value::BinaryString(vec![0xff])), "UTF-8");
    assert_fails_with(read::<Vec<u32>>("12"), "an array");
    assert_fails_with(read::<std::time::SystemTime>(Value::Timestamp(u64::MAX)), "timestamp");
}

#[test]
fn flags_text_and_lists_are_read_tolerantly() {
    assert_eq!(read("TRUE"), Ok(true));
    assert_eq!(read(0), Ok(false));
    assert_eq!(read("订单".as_bytes()), Ok("订单".to_owned()));
    assert_eq!(read(42), Ok("42".to_owned()));
    assert_eq!(read("hi"), Ok(b"hi".to_vec()));
    assert_eq!(read(vec!["1", "2"]), Ok(vec![1_u32, 2]));
}

#[test]
fn every_number_survives_a_header() {
    for_seeds(|rng| {
        let (unsigned, signed, float) = (rng.u64(..) >> rng.u32(..3), rng.i64(..), rng.f64() * 1e9);
        assert_eq!(read(unsigned), Ok(unsigned));
        assert_eq!(read(signed), Ok(signed));
        assert_eq!(read(float), Ok(float));
        let near_the_edge = rng.i32(-200..200);
        assert_eq!(read::<i8>(near_the_edge).ok(), i8::try_from(near_the_edge).ok());
    });
}

#[test]
fn a_header_is_missing_or_read_or_named_in_a_short_error() {
    let message = Message::default().with_header("null", Value::Void).with_header("long", "x".repeat(200_000));
    assert_eq!(message.header::<i32>("absent"), Ok(None));
    assert_eq!(message.header::<i32>("null"), Ok(None));
    let error = message.header::<i32>("long").unwrap_err().to_string();
    assert!(error.starts_with("header \"long\": expected") && error.len() < 300, "{error}");
}

#[test]
fn values_print_and_convert_to_json() {
    let table = Table::from([
        ("cents", Value::Decimal { scale: 3, value: 50 }),
        ("list", vec![Value::Void, 0.1_f32.into(), b"\xffa".into()].into()),
    ]);
    assert_eq!(table.to_string(), r"{cents: 0.050, list: [null, 0.1, \xffa]}");
    assert_eq!(table.to_json(), json!({ "cents": 0.05, "list": [null, 0.1, [255, 97]] }));
}

#[test]
fn debug_output_cuts_a_long_body() {
    let shown = format!("{:?}", Message::text("订".repeat(100_000)));
    assert!(shown.contains("订订") && shown.contains("(300000 bytes)") && shown.len() < 800, "{shown}");
}

#[test]
fn a_new_message_is_persistent() {
    assert_eq!(Message::new("x").properties.delivery_mode, DeliveryMode::Persistent);
}

#[test]
fn deaths_are_parsed_and_malformed_entries_skipped() {
    let entry = Table::from([
        ("queue", Value::from("unpaid")),
        ("reason", "expired".into()),
        ("count", 3_i64.into()),
        ("exchange", "orders".into()),
        ("routing-keys", vec!["order.placed"].into()),
        ("time", Value::Timestamp(60)),
        ("original-expiration", "1500".into()),
    ]);
    let deaths = Message::default().with_header("x-death", vec![Value::I32(1), entry.into()]).deaths();
    let [death] = &deaths[..] else { panic!("{deaths:?}") };
    assert_eq!((&*death.queue, &*death.reason, death.count, &*death.exchange), ("unpaid", "expired", 3, "orders"));
    assert_eq!(death.routing_keys, ["order.placed"]);
    assert_eq!(death.time, Some(UNIX_EPOCH + Duration::from_secs(60)));
    assert_eq!(death.original_expiration, Some(Duration::from_millis(1500)));
    assert_eq!(Message::default().with_header("x-death", "junk").deaths(), []);
}

#[test]
fn the_retry_count_is_the_header_or_else_the_latest_death() {
    let death =
        |count: i64| Table::from([("queue", Value::from("q")), ("reason", "rejected".into()), ("count", count.into())]);
    let died = Message::default().with_header("x-death", vec![death(2), death(9)]);
    assert_eq!(Message::default().retry_count(), 0);
    assert_eq!(died.retry_count(), 2);
    assert_eq!(died.clone().with_header("retry-count", 5_i64).retry_count(), 5);
    for unusable in [Value::I64(0), Value::I64(-1), "many".into()] {
        assert_eq!(died.clone().with_header("retry-count", unusable).retry_count(), 2);
    }
}

#[test]
fn a_decimal_keeps_its_sign() {
    let refund = Value::Decimal { scale: 2, value: -5 };
    assert_eq!(refund.to_string(), "-0.05");
    assert_eq!(Message::default().with_header("amount", refund).header::<f64>("amount").unwrap(), Some(-0.05));
    assert_eq!(Value::Decimal { scale: 1, value: i32::MIN }.to_string(), "-214748364.8");
}
