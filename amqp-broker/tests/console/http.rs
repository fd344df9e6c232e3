//! Requests to a management API, ours or RabbitMQ's.

use std::time::{Duration, Instant};

use amq_protocol::uri::AMQPUri;
use amqp_broker::{Broker, Console};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::runtime::Runtime;
use ureq::http::{HeaderMap, Request};

const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// The JSON, or else the text as a string.
    pub(crate) body: Value,
}

#[derive(Clone)]
pub(crate) struct Api {
    base: String,
    headers: Vec<(&'static str, String)>,
    pub(crate) amqp: AMQPUri,
}

impl Api {
    pub(crate) fn new(base: String, amqp_url: &str) -> Self {
        let amqp: AMQPUri = amqp_url.parse().expect("an AMQP URL");
        let login = amqp.authority.userinfo.clone();
        Self { base, headers: Vec::new(), amqp }.login(&login.username, &login.password)
    }

    /// The API of the RabbitMQ at `AMQP_TEST_URL`, 10000 ports above its AMQP port.
    pub(crate) fn external() -> Option<Self> {
        let url = std::env::var("AMQP_TEST_URL").ok().filter(|url| !url.is_empty())?;
        let server = url.parse::<AMQPUri>().expect("an AMQP URL").authority;
        Some(Self::new(format!("http://{}:{}", server.host, u32::from(server.port) + 10_000), &url))
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|(other, _)| *other != name);
        api
    }

    pub(crate) fn header(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.without(name);
        api.headers.push((name, value.to_owned()));
        api
    }

    pub(crate) fn login(&self, user: &str, password: &str) -> Self {
        self.header("authorization", &format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// `request` is a method and a path, such as `GET /api/overview`.
    pub(crate) fn call(&self, request: &str, body: impl ToString) -> Answer {
        let (method, path) = request.split_once(' ').expect("a method and a path");
        let builder = Request::builder().method(method).uri(format!("{}{path}", self.base));
        let builder = self.headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, value));
        let request = builder.header("content-type", "application/json").body(body.to_string()).expect("a request");
        let config =
            ureq::config::Config::builder().http_status_as_error(false).proxy(None).timeout_global(Some(DEADLINE));
        let (parts, mut body) = config.build().new_agent().run(request).expect("an HTTP answer").into_parts();
        let text = body.read_to_string().expect("a body");
        Answer {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: serde_json::from_str(&text).unwrap_or(text.into()),
        }
    }

    #[track_caller]
    pub(crate) fn ok(&self, request: &str, body: impl ToString) -> Value {
        let answer = self.call(request, body);
        assert!(answer.status < 300, "{request}: {answer:?}");
        answer.body
    }
}

/// Repeats `attempt` until it succeeds, for figures that a broker gathers in the background.
#[track_caller]
pub(crate) fn eventually(mut attempt: impl FnMut() -> Result<(), String>) {
    let give_up = Instant::now() + DEADLINE;
    while let Err(problem) = attempt() {
        assert!(Instant::now() < give_up, "{problem}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A fresh bundled broker with its console.
pub(crate) struct Bundled {
    pub(crate) api: Api,
    pub(crate) console: Console,
    pub(crate) broker: Broker,
    pub(crate) runtime: Runtime,
}

impl Bundled {
    pub(crate) fn start() -> Self {
        Self::start_with(Broker::start())
    }

    pub(crate) fn start_with(starting: impl Future<Output = std::io::Result<Broker>>) -> Self {
        let runtime = Runtime::new().expect("a tokio runtime");
        let broker = runtime.block_on(starting).expect("the broker starts");
        let console = runtime.block_on(broker.console()).expect("the console starts");
        Self { api: Api::new(console.url(), &broker.url()), console, broker, runtime }
    }
}
