//! Sends a request to our API and, with `AMQP_TEST_URL` set, to RabbitMQ's, and compares the answers.

use amq_protocol::uri::{AMQPUri, AMQPUserInfo};
use lapin::{Connection, ConnectionProperties};
use serde_json::{Value, json};

use crate::http::{Answer, Api, Bundled, eventually};

pub(crate) const PASSWORD: &str = "sesame";

/// Fields that tell two brokers or two connections apart, counters that RabbitMQ omits while they are zero, and ours.
const NOT_COMPARED: [&str; 10] = [
    "node",
    "cluster_state",
    "message_stats",
    "port",
    "peer_port",
    "connected_at",
    "channel_details",
    "connection_details",
    "messages_unacknowledged",
    "reason",
];

/// A fresh virtual host, of one name, on each broker. `$` in a path or a body stands for that name.
///
/// RabbitMQ is shared with other tests, so each further user or virtual host has a name that starts with `$`.
pub(crate) struct Both {
    pub(crate) bundled: Bundled,
    real: Option<Api>,
    pub(crate) vhost: String,
}

impl Both {
    pub(crate) fn new() -> Self {
        let both = Self {
            bundled: Bundled::start(),
            real: Api::external(),
            vhost: format!("console-{:x}", fastrand::u64(..)),
        };
        both.status("PUT /api/vhosts/$", json!({}), 201);
        both
    }

    pub(crate) fn apis(&self) -> impl Iterator<Item = &Api> {
        [&self.bundled.api].into_iter().chain(&self.real)
    }

    /// Adds a user with this pattern for each right in the virtual host, or with no permissions.
    #[track_caller]
    pub(crate) fn add_user(&self, name: &str, tags: &str, pattern: Option<&str>) {
        self.status(&format!("PUT /api/users/{name}"), json!({ "password": PASSWORD, "tags": tags }), 201);
        if let Some(pattern) = pattern {
            self.status(&format!("PUT /api/permissions/$/{name}"), rights(pattern), 201);
        }
    }

    /// Connects to the virtual host as a user from [`Self::add_user`].
    pub(crate) fn connect(&self, api: &Api, user: &str) -> lapin::Result<Connection> {
        let mut uri = AMQPUri { vhost: self.vhost.clone(), ..api.amqp.clone() };
        uri.authority.userinfo = AMQPUserInfo { username: user.replace('$', &self.vhost), password: PASSWORD.into() };
        self.bundled.runtime.block_on(async { Connection::connect_uri(uri, ConnectionProperties::default()).await })
    }

    /// A request such as `$-app: GET /api/whoami` is made by that user.
    pub(crate) fn ask(&self, api: &Api, request: &str, body: &Value) -> Answer {
        let body =
            if body.is_null() { String::new() } else { body.to_string().replace("\"$", &format!("\"{}", self.vhost)) };
        let (api, request) = match request.split_once(": ") {
            Some((user, request)) => (api.login(&user.replace('$', &self.vhost), PASSWORD), request),
            None => (api.clone(), request),
        };
        let mut answer = api.call(&request.replace('$', &self.vhost), body);
        answer.body = serde_json::from_str(&answer.body.to_string().replace(&self.vhost, "$")).expect("JSON");
        answer
    }

    #[track_caller]
    pub(crate) fn answers(&self, request: &str, body: Value, status: u16, expected: Value) {
        self.try_answers(request, &body, status, &expected).unwrap_or_else(|problem| panic!("{problem}"));
    }

    #[track_caller]
    pub(crate) fn status(&self, request: &str, body: Value, status: u16) {
        self.answers(request, body, status, Value::Null);
    }

    /// A request with no body.
    #[track_caller]
    pub(crate) fn gives(&self, request: &str, status: u16) {
        self.status(request, Value::Null, status);
    }

    /// A GET, repeated until RabbitMQ's statistics have caught up.
    #[track_caller]
    pub(crate) fn shows(&self, path: &str, expected: Value) {
        eventually(|| self.try_answers(&format!("GET {path}"), &Value::Null, 200, &expected));
    }

    fn try_answers(&self, request: &str, body: &Value, status: u16, expected: &Value) -> Result<(), String> {
        let answers: Vec<_> = self.apis().map(|api| self.ask(api, request, body)).collect();
        for (answer, broker) in answers.iter().zip(["ours", "RabbitMQ"]) {
            let fail = |why: String| format!("{request} on {broker}: {why}, in {} {}", answer.status, answer.body);
            if answer.status != status {
                return Err(fail(format!("expected status {status}")));
            }
            if !expected.is_null() {
                is_within(expected, &answer.body, &[]).map_err(fail)?;
            }
            is_within(&answers[0].body, &answer.body, &NOT_COMPARED).map_err(fail)?;
        }
        Ok(())
    }

    pub(crate) fn publish(&self, exchange: &str, key: &str, payload: &str, routed: bool) {
        self.answers(
            &format!("POST /api/exchanges/$/{exchange}/publish"),
            message(key, payload),
            200,
            json!({ "routed": routed }),
        );
    }

    #[track_caller]
    pub(crate) fn get(&self, queue: &str, options: Value, expected: Value) {
        let body = with(json!({ "count": 9, "ackmode": "ack_requeue_false", "encoding": "auto" }), options);
        self.answers(&format!("POST /api/queues/$/{queue}/get"), body, 200, expected);
    }
}

impl Drop for Both {
    fn drop(&mut self) {
        let Some(real) = &self.real else { return };
        let own = |list: &str| -> Vec<String> {
            let entries = self.ask(real, &format!("GET /api/{list}?columns=name"), &Value::Null).body;
            let names = entries.as_array().into_iter().flatten().filter_map(|entry| entry["name"].as_str());
            names.filter(|name| name.starts_with('$')).map(String::from).collect()
        };
        for vhost in own("vhosts") {
            self.ask(real, &format!("DELETE /api/vhosts/{vhost}/deletion/protection"), &Value::Null);
            self.ask(real, &format!("DELETE /api/vhosts/{vhost}"), &Value::Null);
        }
        for parameter in own("global-parameters") {
            self.ask(real, &format!("DELETE /api/global-parameters/{parameter}"), &Value::Null);
        }
        self.ask(real, "POST /api/users/bulk-delete", &json!({ "users": own("users") }));
    }
}

/// Whether `whole` has every field of `part`. Lists must be equally long.
pub(crate) fn is_within(part: &Value, whole: &Value, ignored: &[&str]) -> Result<(), String> {
    match (part, whole) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .filter(|(name, value)| {
                !ignored.contains(&name.as_str()) && !value.as_str().is_some_and(|text| text.contains(" -> "))
            })
            .try_for_each(|(name, value)| {
                is_within(value, &whole[name], ignored).map_err(|why| format!("{name}: {why}"))
            }),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).try_for_each(|(item, other)| is_within(item, other, ignored))
        }
        _ if part == whole => Ok(()),
        _ => Err(format!("expected {part} but found {whole}")),
    }
}

pub(crate) fn with(mut object: Value, changes: Value) -> Value {
    changes.as_object().into_iter().flatten().for_each(|(name, value)| object[name] = value.clone());
    object
}

pub(crate) fn message(key: &str, payload: &str) -> Value {
    json!({ "routing_key": key, "payload": payload, "payload_encoding": "string", "properties": {} })
}

pub(crate) fn rights(pattern: &str) -> Value {
    json!({ "configure": pattern, "write": pattern, "read": pattern })
}
