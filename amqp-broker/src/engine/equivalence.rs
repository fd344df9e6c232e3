//! Checks that a redeclaration agrees with what exists, in RabbitMQ's words.

use std::fmt::Display;

use super::vhost::Resource;
use crate::wire::{Failure, Result};
use crate::{Table, Value};

fn inequivalent(resource: Resource<'_>, name: &str, received: &str, current: &str) -> Failure {
    Failure::precondition(format!(
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    ))
}

pub(super) fn check_field<T: PartialEq + Display>(
    resource: Resource<'_>,
    name: &str,
    current: T,
    received: T,
) -> Result {
    if current == received {
        return Ok(());
    }
    Err(inequivalent(resource, name, &format!("'{received}'"), &format!("'{current}'")))
}

pub(super) fn check_argument(resource: Resource<'_>, name: &str, current: &Table, received: &Table) -> Result {
    let typed = |value: &Value| format!("the value '{}' of type '{}'", show(value), value.type_name());
    let bare = |value: &Value| format!("'{}'", show(value));
    let (received, current) = match (received.get(name), current.get(name)) {
        (None, None) => return Ok(()),
        (Some(received), Some(current)) if received.is_equivalent(current) => return Ok(()),
        (Some(received), Some(current)) => (bare(received), bare(current)),
        (Some(received), None) => (typed(received), "none".into()),
        (None, Some(current)) => ("none".into(), typed(current)),
    };
    Err(inequivalent(resource, name, &received, &current))
}

/// A value as RabbitMQ's error texts show it.
pub(super) fn show(value: &Value) -> String {
    if let Some(bytes) = value.as_bytes() {
        String::from_utf8_lossy(bytes).into_owned()
    } else if let Some(number) = value.as_i64() {
        number.to_string()
    } else if let Some(number) = value.as_f64() {
        format!("{number:?}")
    } else if let Value::Bool(flag) = value {
        flag.to_string()
    } else {
        format!("{value:?}")
    }
}

/// Refuses an argument that names an exchange and is not a string.
pub(super) fn check_names_exchange(resource: Resource<'_>, arguments: &Table, name: &str) -> Result {
    match arguments.get(name) {
        None | Some(Value::Text(_)) => Ok(()),
        Some(other) => {
            Err(Failure::precondition(format!("invalid type '{}' for arg '{name}' in {resource}", other.type_name())))
        }
    }
}
