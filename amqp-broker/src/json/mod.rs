//! The JSON that RabbitMQ reads and writes, in definitions files and over HTTP.

mod access;
mod topology;
mod vhosts;

use std::fmt::Display;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};

pub(crate) use self::access::*;
pub(crate) use self::topology::*;
pub(crate) use self::vhosts::*;
use crate::{Table, Value};

/// Parses JSON that may start with a byte order mark, as files saved on Windows do.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// `object` with the fields of `more` added.
pub(crate) fn merged(mut object: Json, more: Json) -> Json {
    if let (Json::Object(fields), Json::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}

/// RabbitMQ leaves out what is not set.
pub(crate) fn without_nulls(mut object: Json) -> Json {
    if let Json::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Reads `5` or `"5"`, `true` or `"true"`: RabbitMQ takes both, so scripts send both.
pub(crate) fn lenient<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    let text = match Json::deserialize(input)? {
        Json::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(|error| D::Error::custom(format!("invalid value `{text}`: {error}")))
}

pub(crate) fn lenient_option<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    Option::<Json>::deserialize(input)?.map(lenient).transpose().map_err(D::Error::custom)
}

pub(crate) fn read_table<'de, D: Deserializer<'de>>(input: D) -> Result<Table, D::Error> {
    match Json::deserialize(input)? {
        // RabbitMQ writes some empty tables as `[]`.
        Json::Array(items) if items.is_empty() => Ok(Table::new()),
        json => match read_value(json).map_err(D::Error::custom)? {
            Value::Table(table) => Ok(table),
            _ => Err(D::Error::custom("arguments and headers must be an object")),
        },
    }
}

fn read_value(json: Json) -> Result<Value, &'static str> {
    Ok(match json {
        Json::Null => return Err("null is not allowed in arguments or headers"),
        Json::Bool(flag) => flag.into(),
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().into(),
        Json::Number(number) => number.as_i64().ok_or("an integer in arguments or headers is too large")?.into(),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::Array(items.into_iter().map(read_value).collect::<Result<_, _>>()?),
        Json::Object(fields) => {
            let entries = fields.into_iter().map(|(key, value)| read_value(value).map(|value| (key, value)));
            Value::Table(entries.collect::<Result<_, _>>()?)
        }
    })
}

pub(crate) fn table(table: &Table) -> Json {
    table.iter().map(|(key, item)| (key, value(item))).collect()
}

pub(crate) fn value(item: &Value) -> Json {
    match item {
        Value::Bool(flag) => json!(flag),
        Value::I8(_) | Value::U8(_) | Value::I16(_) | Value::U16(_) | Value::I32(_) | Value::U32(_) | Value::I64(_) => {
            json!(item.as_i64())
        }
        Value::F32(_) | Value::F64(_) => json!(item.as_f64()),
        Value::Decimal { scale, digits } => json!(f64::from(*digits) / 10f64.powi((*scale).into())),
        Value::Timestamp(seconds) => json!(seconds),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => json!(text),
            Err(_) => json!(format!("Not UTF-8, base64 is: {}", BASE64_STANDARD.encode(bytes))),
        },
        Value::Array(items) => items.iter().map(value).collect(),
        Value::Table(nested) => table(nested),
        Value::Void => Json::Null,
    }
}
