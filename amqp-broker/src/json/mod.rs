//! The JSON that RabbitMQ reads and writes, in definitions files and over HTTP.

mod access;
#[cfg(feature = "console")]
mod output;
mod parameters;
mod topology;
mod vhosts;

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

pub(crate) use self::access::{SentPermissions, SentTopicPermissions, UserSettings};
#[cfg(feature = "console")]
pub(crate) use self::access::{user_limit, vhost_limit};
#[cfg(feature = "console")]
pub(crate) use self::output::{
    LIMITS_NAME, binding, exchange, global_parameters, limits, merged, parameters, permissions, policy, queue, table,
    topic_permissions, user, value, vhost, without_nulls,
};
#[cfg(feature = "console")]
pub(crate) use self::parameters::CLUSTER_NAME;
pub(crate) use self::parameters::{Component, read_limits, read_policy, set_global_parameter};
pub(crate) use self::topology::Settings;
pub(crate) use self::vhosts::{PolicySettings, VhostSettings};
use crate::{Table, Value};

/// Parses JSON that may start with a byte order mark, as files saved on Windows do.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// Reads `5` or `"5"`, `true` or `"true"`: RabbitMQ takes both, so scripts send both.
pub(crate) fn lenient<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    let text = match Json::deserialize(input)? {
        Json::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(|error| D::Error::custom(format!("invalid value `{text}`: {error}")))
}

#[cfg(feature = "console")]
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
