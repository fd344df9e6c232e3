//! Where RabbitMQ reads an entry of a file otherwise than a request to its HTTP API, and what it refuses in one.
//!
//! An entry that RabbitMQ refuses still loads if its meaning is plain, with a warning.

use serde_json::{Map, Value};

/// One entry, before it is read.
pub(super) struct Review<'a> {
    pub(super) place: &'a str,
    pub(super) fields: &'a mut Map<String, Value>,
    pub(super) warnings: &'a mut Vec<String>,
}

impl Review<'_> {
    fn warn(&mut self, warning: &str) {
        self.warnings.push(format!("{}: {warning}", self.place));
    }

    fn refused(&mut self, remedy: &str) {
        self.warn(&format!("RabbitMQ refuses this entry: {remedy}"));
    }

    fn is_missing(&self, key: &str) -> bool {
        self.fields.get(key).is_none_or(Value::is_null)
    }

    /// True if the key was there, as `null`.
    fn remove_null(&mut self, key: &str) -> bool {
        self.fields.get(key) == Some(&Value::Null) && self.fields.remove(key).is_some()
    }

    fn refuse_null(&mut self, key: &str) {
        if self.remove_null(key) {
            self.refused(&format!("leave {key:?} out, or give it a value"));
        }
    }

    fn is_text(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(Value::is_string)
    }

    fn default_to_durable(&mut self) {
        self.fields.entry("durable").or_insert(true.into());
    }
}

pub(super) fn nothing(_: &mut Review<'_>) {}

pub(super) fn user(entry: &mut Review<'_>) {
    if entry.is_missing("tags") {
        entry.refused("add \"tags\": []");
    }
    if entry.fields.get("limits").is_some_and(Value::is_array) {
        entry.refused("write \"limits\" as an object");
    }
}

/// What `metadata` says holds, and some settings count only in there.
pub(super) fn vhost(entry: &mut Review<'_>) {
    entry.refuse_null("metadata");
    let metadata = entry.fields.get("metadata").cloned().unwrap_or_default();
    for key in ["description", "tags"] {
        if !metadata[key].is_null() {
            entry.fields.remove(key);
        }
    }
    for key in ["default_queue_type", "defaultqueuetype", "protected_from_deletion"] {
        // Some exports have these in both places, or say outside that they are not set.
        let Some(outside) = entry.fields.remove(key) else { continue };
        let is_unset = outside.is_null() || outside == false || outside == "undefined";
        if !is_unset && outside != metadata[key] {
            entry.warn(&format!("{key:?} is ignored, as on RabbitMQ: move it into \"metadata\""));
        }
    }
}

pub(super) fn policy(entry: &mut Review<'_>) {
    entry.refuse_null("priority");
    entry.refuse_null("apply-to");
}

pub(super) fn parameter(entry: &mut Review<'_>) {
    let is_policy = entry.fields.get("component").is_some_and(|it| it == "operator_policy" || it == "policy");
    if is_policy && let Some(Value::Object(fields)) = entry.fields.get_mut("value") {
        policy(&mut Review { place: entry.place, fields, warnings: entry.warnings });
    }
}

pub(super) fn exchange(entry: &mut Review<'_>) {
    entry.default_to_durable();
    if entry.is_missing("type") {
        entry.refused("add \"type\": \"direct\"");
    }
    for flag in ["durable", "auto_delete", "internal"] {
        if entry.is_text(flag) {
            entry.warn(&format!("RabbitMQ keeps {flag:?} as text, which no declaration matches: remove the quotes"));
        }
    }
}

pub(super) fn queue(entry: &mut Review<'_>) {
    entry.default_to_durable();
    for flag in ["durable", "auto_delete"] {
        if entry.is_text(flag) {
            entry.refused(&format!("remove the quotes around the value of {flag:?}"));
        }
    }
}

pub(super) fn binding(entry: &mut Review<'_>) {
    entry.remove_null("routing_key");
}
