//! `amqp-rabbit publish`.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, IsTerminal, Read},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use amqp_rabbit::{DeliveryMode, Message, MessageProperties, RabbitConfig, Value};
use serde_json::{Value as Json, json};

use crate::{
    connect::connected,
    failure::{Failure, Problem},
    output::Report,
};

/// The most that any RabbitMQ can be set to take.
const MAX_BODY_MIB: u64 = 512;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The routing key. On the default exchange, that is the name of a queue
    routing_key: String,
    /// The body [default: standard input]
    #[arg(allow_negative_numbers = true)]
    body: Option<OsString>,
    /// The exchange [default: the default exchange]
    #[arg(long, short, default_value = "", hide_default_value = true)]
    exchange: String,
    /// Read the body from this file
    #[arg(long, short, conflicts_with = "body")]
    file: Option<PathBuf>,
    /// Have the broker hold the message this long, as in 90s or 15m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// Succeed even if no queue takes the message
    #[arg(long)]
    allow_unroutable: bool,
    #[command(flatten)]
    properties: Properties,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Properties")]
struct Properties {
    /// NAME=TEXT, or NAME:=JSON for a number, boolean, array or table. Can be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=TEXT", value_parser = parse_header)]
    headers: Vec<(String, Value)>,
    /// The media type, such as application/json
    #[arg(long, short = 't', value_name = "TYPE")]
    content_type: Option<String>,
    /// The charset or compression that the body already has
    #[arg(long, value_name = "ENCODING")]
    content_encoding: Option<String>,
    /// The id of the message [default: a new one]
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// The id that ties a reply to its request
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Where a reply goes
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// The type property
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// The name of the sending application
    #[arg(long, value_name = "ID")]
    app_id: Option<String>,
    /// The sending user, which the broker checks against the login
    #[arg(long, value_name = "USER")]
    user_id: Option<String>,
    /// Higher goes first, in a queue that has priorities
    #[arg(long)]
    priority: Option<u8>,
    /// How long the message may wait in a queue
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    expiration: Option<Duration>,
    /// A time in UTC, as in 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_rfc3339_weak)]
    timestamp: Option<SystemTime>,
    /// Let a restart of the broker lose the message
    #[arg(long)]
    transient: bool,
}

impl Options {
    pub(crate) async fn run(self, config: RabbitConfig) -> Result<Report, Failure> {
        let Self { routing_key, body, exchange, file, delay, allow_unroutable, properties } = self;
        let mut message = Message::new(read_body(body, file)?).with_properties(properties.into());
        message.properties.delay = delay;
        let id = message.properties.message_id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string()).clone();
        let bytes = message.body.len();

        connected(&config, async |template| {
            let send = template.send(&exchange, &routing_key, message);
            Ok(if allow_unroutable { send.allow_unroutable() } else { send.mandatory() }.await?)
        })
        .await?;

        let due = delay.map(|delay| format!(", due in {}", humantime::format_duration(delay))).unwrap_or_default();
        Ok(Report {
            lines: vec![format!("sent {id} ({bytes} bytes) to exchange '{exchange}' with key '{routing_key}'{due}")],
            json: json!({ "message_id": id, "exchange": exchange, "routing_key": routing_key, "bytes": bytes }),
            failure: None,
        })
    }
}

impl From<Properties> for MessageProperties {
    fn from(given: Properties) -> Self {
        let mut properties = Self::default();
        properties.headers.extend(given.headers);
        properties.content_type = given.content_type;
        properties.content_encoding = given.content_encoding;
        properties.message_id = given.message_id;
        properties.correlation_id = given.correlation_id;
        properties.reply_to = given.reply_to;
        properties.kind = given.kind;
        properties.app_id = given.app_id;
        properties.user_id = given.user_id;
        properties.priority = given.priority;
        properties.expiration = given.expiration;
        properties.timestamp = given.timestamp;
        properties.delivery_mode = if given.transient { DeliveryMode::Transient } else { DeliveryMode::Persistent };
        properties
    }
}

fn read_body(argument: Option<OsString>, file: Option<PathBuf>) -> Result<Vec<u8>, Failure> {
    let (source, read) = match (argument, file) {
        (Some(argument), _) => return Ok(argument.into_encoded_bytes()),
        (None, Some(file)) => (file.display().to_string(), File::open(file).and_then(read_bounded)),
        (None, None) if io::stdin().is_terminal() => {
            return Err(Failure::new(Problem::Usage, "give the body as an argument, with --file, or through a pipe"));
        }
        (None, None) => ("standard input".into(), read_bounded(io::stdin())),
    };
    read.map_err(|error| Failure::new(Problem::Usage, format!("cannot read the body from {source}: {error}")))
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let (mut source, mut body) = (source.take((MAX_BODY_MIB << 20) + 1), Vec::new());
    source.read_to_end(&mut body)?;
    if source.limit() == 0 { Err(io::Error::other(format!("it is over {MAX_BODY_MIB} MiB"))) } else { Ok(body) }
}

fn parse_header(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=TEXT or NAME:=JSON")?;
    let (name, value) = match name.strip_suffix(':') {
        Some(name) => (name, from_json(serde_json::from_str(value).map_err(|error| format!("not JSON: {error}"))?)),
        None => (name, value.into()),
    };
    if name.is_empty() { Err("the name is empty".into()) } else { Ok((name.into(), value)) }
}

fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Void,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::Array(items.into_iter().map(from_json).collect()),
        Json::Object(entries) => Value::Table(entries.into_iter().map(|(name, it)| (name, from_json(it))).collect()),
    }
}
