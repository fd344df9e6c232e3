//! The steps that an operator takes, through the management API of either broker.

use amq_protocol::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

use crate::syntax::Command;
use crate::target::Target;

/// The password of every user that a scenario adds.
pub(crate) const PASSWORD: &str = "secret";

pub(crate) struct Operator<'a> {
    target: &'a Target,
    /// The paths of the users and virtual hosts to delete afterwards.
    created: Vec<String>,
}

impl<'a> Operator<'a> {
    pub(crate) fn new(target: &'a Target) -> Self {
        Self { target, created: Vec::new() }
    }

    /// `None` if the step is not an operator's; otherwise the API's refusal, if it refused.
    pub(crate) fn perform(&mut self, command: &Command, vhost: &str) -> Option<Result<(), String>> {
        let word = |position: usize| command.words[position].as_str();
        let option = |name| command.options.get(name);
        let policy = || {
            json!({
                "pattern": word(1),
                "apply-to": option("apply-to").map_or("all", String::as_str),
                "priority": command.option("priority").unwrap_or(0),
                "definition": to_json(&command.arguments()),
            })
        };
        let (path, body) = match command.verb.as_str() {
            "vhost" => {
                let kind = option("default-queue-type").map_or("classic", String::as_str);
                (format!("vhosts/{vhost}"), Some(json!({ "default_queue_type": kind })))
            }
            "user" => {
                let tags = option("tags").map_or("", String::as_str);
                (format!("users/{}", word(0)), Some(json!({ "password": PASSWORD, "tags": tags })))
            }
            "permit" => {
                let rights = json!({ "configure": word(1), "write": word(2), "read": word(3) });
                (format!("permissions/{vhost}/{}", word(0)), Some(rights))
            }
            "permit-topics" => {
                let rights = json!({ "exchange": word(1), "write": word(2), "read": word(3) });
                (format!("topic-permissions/{vhost}/{}", word(0)), Some(rights))
            }
            "policy" => (format!("policies/{vhost}/{}", word(0)), Some(policy())),
            "operator-policy" => (format!("operator-policies/{vhost}/{}", word(0)), Some(policy())),
            "vhost-limit" => {
                (format!("vhost-limits/{vhost}/{}", word(0)), Some(json!({ "value": command.number::<i64>(1) })))
            }
            "user-limit" => {
                (format!("user-limits/{}/{}", word(0), word(1)), Some(json!({ "value": command.number::<i64>(2) })))
            }
            "delete-vhost" => (format!("vhosts/{vhost}"), None),
            "delete-user" => (format!("users/{}", word(0)), None),
            "clear-permissions" => (format!("permissions/{vhost}/{}", word(0)), None),
            "clear-policy" => (format!("policies/{vhost}/{}", word(0)), None),
            "clear-operator-policy" => (format!("operator-policies/{vhost}/{}", word(0)), None),
            _ => return None,
        };
        if matches!(command.verb.as_str(), "vhost" | "user") {
            self.created.push(path.clone());
        }
        Some(self.target.manage(&path, body))
    }
}

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        for path in &self.created {
            // The scenario may have deleted it.
            _ = self.target.manage(path, None);
        }
    }
}

fn to_json(table: &FieldTable) -> Value {
    let value = |value: &AMQPValue| match value {
        AMQPValue::LongInt(number) => json!(number),
        AMQPValue::LongString(text) => json!(text.to_string()),
        other => panic!("a policy takes numbers and text, not {other:?}"),
    };
    table.into_iter().map(|(key, item)| (key.as_str(), value(item))).collect()
}
