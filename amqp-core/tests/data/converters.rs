use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use amqp_core::{BoxError, ConversionError, Converters, DecodeTarget, Encodable, Message, MessageConverter};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{assert_fails_with, for_seeds, random_bytes, random_text};

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Order {
    item: String,
}

const ORDER: &str = r#"{"item":"茶"}"#;

fn order() -> Order {
    Order { item: "茶".into() }
}

#[track_caller]
fn assert_sent_as<T: Serialize + ?Sized>(value: &T, content_type: &str, body: &str) {
    let message = Converters::new().encode(value).unwrap();
    assert_eq!((message.properties.content_type.as_deref(), &*message.body), (Some(content_type), body.as_bytes()));
}

fn received(content_type: &str, body: impl AsRef<[u8]>) -> Message {
    Message::new(body.as_ref().to_vec()).with_content_type(content_type)
}

fn decode<T: DeserializeOwned>(message: &Message) -> Result<T, ConversionError> {
    Converters::new().decode(message)
}

#[test]
fn text_goes_as_text_also_behind_pointers() {
    let owned = String::from("hi");
    assert_sent_as("hi", "text/plain", "hi");
    assert_sent_as(&owned, "text/plain", "hi");
    assert_sent_as(&&owned, "text/plain", "hi");
    assert_sent_as(&&owned.as_str(), "text/plain", "hi");
    assert_sent_as(&Cow::Borrowed(owned.as_str()), "text/plain", "hi");
    assert_sent_as(&Box::<str>::from("hi"), "text/plain", "hi");
    assert_eq!(Converters::new().encode("hi"), Ok(Message::text("hi")));
}

#[test]
fn bytes_go_as_bytes_also_behind_pointers() {
    const BYTES: &str = "application/octet-stream";
    let owned = b"hi".to_vec();
    assert_sent_as(&owned, BYTES, "hi");
    assert_sent_as(&&owned, BYTES, "hi");
    assert_sent_as(&owned[..], BYTES, "hi");
    assert_sent_as(&&owned[..], BYTES, "hi");
    assert_sent_as(b"hi", BYTES, "hi");
    assert_sent_as(&&b"hi", BYTES, "hi");
    assert_sent_as(b"", BYTES, "");
    assert_sent_as(&[b'a'; 32], BYTES, &"a".repeat(32));
    assert_sent_as(&Bytes::from(owned), BYTES, "hi");
}

#[test]
fn what_only_resembles_text_or_bytes_goes_as_json() {
    #[derive(Serialize)]
    struct Borrowed<'a>(&'a str);

    let local = String::from("hi");
    assert_sent_as(&Borrowed(&local), "application/json", "\"hi\"");
    assert_sent_as(&serde_json::json!("hi"), "application/json", "\"hi\"");
    assert_sent_as(&vec![1_u16, 2], "application/json", "[1,2]");
    assert_sent_as(&BTreeSet::from([1_u8, 2]), "application/json", "[1,2]");
    assert_sent_as(&(1_u8, 2_u8), "application/json", "[1,2]");
}

#[test]
fn json_is_read_however_it_is_labelled() {
    let labels = [
        "application/json",
        " Application/JSON ; Charset=\"utf-8\"",
        "application/vnd.shop+json;v=2",
        "text/x-json",
        "text/plain",
        "application/octet-stream",
        "",
    ];
    for label in labels {
        assert_eq!(decode(&received(label, ORDER)), Ok(order()), "{label}");
        assert_eq!(decode(&received(label, format!("\u{feff}{ORDER}\r\n"))), Ok(order()), "{label}");
    }
    assert_eq!(decode(&Message::new(ORDER)), Ok(order()));
    assert_eq!(decode(&Message::new(ORDER).with_content_encoding("binary")), Ok(order()));
}

#[test]
fn other_charsets_are_read() {
    let gbk = b"{\"item\":\"\xb2\xe8\"}";
    assert_eq!(decode(&received("application/json", gbk).with_content_encoding("GBK")), Ok(order()));
    assert_eq!(decode(&received("text/plain;charset=gbk", gbk).with_content_encoding("UTF-8")), Ok(ORDER.to_owned()));
    assert_eq!(decode(&received("text/plain", b"caf\xe9").with_content_encoding("ISO-8859-1")), Ok("café".to_owned()));
    let java_utf16: Vec<u8> = format!("\u{feff}{ORDER}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(decode(&received("application/json", java_utf16).with_content_encoding("UTF-16")), Ok(order()));
}

#[test]
fn only_a_json_string_loses_its_quotes() {
    let text = |content_type, body| Converters::new().decode_text(&received(content_type, body)).unwrap();
    assert_eq!(text("application/json", r#""a \"b\"""#), r#"a "b""#);
    assert_eq!(text("application/json", ORDER), ORDER);
    assert_eq!(text("text/plain", r#""quoted""#), r#""quoted""#);
    assert_eq!(text("application/xml", "<a/>"), "<a/>");
    assert_eq!(Converters::new().encode_as("application/json", "hi").unwrap().body, "\"hi\"");
}

#[test]
fn errors_name_the_cause() {
    let java = received("application/x-java-serialized-object", b"\xac\xed\0\x05");
    assert_fails_with(decode::<Order>(&java), "JSON message converter");
    assert_fails_with(decode::<String>(&java), "JSON message converter");
    assert_eq!(decode(&java), Ok(java.body.clone()));

    let packed = received("application/json", b"\x1f\x8b\x08");
    assert_fails_with(decode::<Order>(&packed), "looks compressed");
    assert_fails_with(decode::<Order>(&packed.with_content_encoding("gzip, UTF-8")), "still compressed with gzip");
    assert_fails_with(decode::<Order>(&received("application/xml", "<a/>")), "no converter");
    assert_fails_with(decode::<Order>(&received("application/json", "{}")), "Order: missing field `item`");
    assert_fails_with(decode::<String>(&received("text/plain", b"\xb2\xe8")), "not valid UTF-8");
    assert_fails_with(decode::<String>(&received("text/plain;charset=klingon", "x")), "\"klingon\" is not supported");
    assert_fails_with(decode::<[u8; 2]>(&Message::new("abc")), "invalid length 3");
    assert_fails_with(decode::<serde_json::Value>(&Message::new("[".repeat(100_000))), "recursion limit");
    assert_fails_with(Converters::new().encode(&BTreeMap::from([((1, 2), 3)])), "key must be a string");
    assert_fails_with(Converters::new().sending_as("application/cbor").encode(&1), "application/cbor: no converter");
}

#[test]
fn type_ids_are_sent_only_where_given() {
    fn headers<T: Serialize + ?Sized>(converters: &Converters, value: &T) -> String {
        converters.encode(value).unwrap().properties.headers.to_string()
    }

    let plain = Converters::new();
    let typed = plain.clone().with_type_id::<Order>("order");
    assert_eq!(headers(&plain, &order()), "{}");
    assert_eq!(headers(&typed, &1), "{}");
    assert_eq!(headers(&typed, &&order()), "{__TypeId__: order}");
    assert_eq!(headers(&typed, &vec![order()]), "{__ContentTypeId__: order, __TypeId__: java.util.ArrayList}");
    assert_eq!(
        headers(&typed, &HashMap::from([("a".to_owned(), order())])),
        "{__ContentTypeId__: order, __KeyTypeId__: java.lang.String, __TypeId__: java.util.HashMap}"
    );
    let both = plain.with_type_id::<Vec<Order>>("basket").with_type_id::<Order>("order");
    assert_eq!((both.type_id_of::<Vec<Order>>(), both.type_id_of::<Order>()), (Some("basket"), Some("order")));
}

/// JSON written backwards, read by way of a `serde_json::Value`.
struct Backwards;

impl MessageConverter for Backwards {
    fn content_type(&self) -> &str {
        "application/backwards+json"
    }

    fn encode(&self, value: Encodable<'_>) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&value)?.into_iter().rev().collect())
    }

    fn decode(&self, message: &Message, target: DecodeTarget<'_>) -> Result<(), BoxError> {
        let forwards: Vec<u8> = message.body.iter().rev().copied().collect();
        target.read_from(serde_json::from_slice::<serde_json::Value>(&forwards)?)
    }
}

#[test]
fn a_custom_converter_takes_its_content_type_and_leaves_the_rest() {
    let converters = Converters::new().with(Backwards).sending_as("Application/Backwards+JSON; v=1");
    let message = converters.encode(&[1, 2]).unwrap();
    assert_eq!(message.body, "]2,1[");
    assert_eq!(converters.decode(&message), Ok(vec![1, 2]));
    assert_fails_with(converters.decode::<Order>(&message), "invalid type");
    assert_eq!(converters.decode(&received("application/json", ORDER)), Ok(order()));
    assert_eq!(converters.encode("hi"), Ok(Message::text("hi")));
}

#[test]
fn what_is_encoded_decodes_to_the_same() {
    fn check<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: T) {
        assert_eq!(decode(&Converters::new().encode(&value).unwrap()), Ok(value));
    }

    for_seeds(|rng| {
        check(random_text(rng));
        check(random_bytes(rng, 300));
        check(Bytes::from(random_bytes(rng, 300)));
        check([rng.u8(..), rng.u8(..)]);
        check(Order { item: random_text(rng) });
    });
}
