//! The broker under test: the one at `AMQP_TEST_URL`, or a fresh bundled one.

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use amq_protocol::uri::AMQPUri;
use amqp_broker::{Broker, Console};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use ureq::http::Request;

use crate::client::DEADLINE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a tokio runtime"));

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) struct Target {
    pub(crate) uri: AMQPUri,
    console: OnceLock<Console>,
    bundled: Option<Broker>,
}

impl Target {
    fn at(url: &str, bundled: Option<Broker>) -> Self {
        Self { uri: url.parse().expect("an AMQP URL"), console: OnceLock::new(), bundled }
    }

    pub(crate) fn external() -> Option<Self> {
        Some(Self::at(&variable("AMQP_TEST_URL")?, None))
    }

    /// A RabbitMQ that takes OAuth 2 tokens, as `.ci/oauth` starts one.
    pub(crate) fn external_with_tokens() -> Option<Self> {
        Some(Self::at(&variable("AMQP_TEST_OAUTH_URL")?, None))
    }

    pub(crate) fn bundled() -> Self {
        let broker = RUNTIME.block_on(Broker::start()).expect("the bundled broker starts");
        Self::at(&broker.url(), Some(broker))
    }

    pub(crate) fn is_bundled(&self) -> bool {
        self.bundled.is_some()
    }

    pub(crate) fn advance(&self, duration: Duration) {
        let broker = self.bundled.as_ref().expect("a scenario that advances the clock is marked `(bundled only)`");
        RUNTIME.block_on(broker.advance(duration));
    }

    /// Lets time pass on the broker's clock, which on RabbitMQ takes that long.
    pub(crate) fn pass(&self, duration: Duration) {
        if self.is_bundled() { self.advance(duration) } else { std::thread::sleep(duration) }
    }

    /// A token that gives `user` every right for `lifetime`, or up to a second less.
    pub(crate) fn token(&self, user: &str, lifetime: Duration) -> String {
        let Some(broker) = &self.bundled else { return sign_token(user, lifetime) };
        let token = format!("token{}", fastrand::u64(..));
        RUNTIME.block_on(broker.add_user(user, "unused"));
        RUNTIME.block_on(broker.add_token(user, &token, lifetime)).expect("the user exists");
        token
    }

    /// A PUT of `body` to the management API, or with none a DELETE. The error is the status and the reason.
    pub(crate) fn manage(&self, path: &str, body: Option<Value>) -> Result<(), String> {
        let server = &self.uri.authority;
        let base = match &self.bundled {
            Some(broker) => self.console.get_or_init(|| RUNTIME.block_on(broker.console()).expect("a console")).url(),
            None => format!("http://{}:{}", server.host, u32::from(server.port) + 10_000),
        };
        let login = BASE64_STANDARD.encode(format!("{}:{}", server.userinfo.username, server.userinfo.password));
        let request = Request::builder()
            .method(if body.is_some() { "PUT" } else { "DELETE" })
            .uri(format!("{base}/api/{path}"))
            .header("authorization", format!("Basic {login}"))
            .header("content-type", "application/json")
            .body(body.map(|body| body.to_string()).unwrap_or_default());
        let config = ureq::config::Config::builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(DEADLINE)).build().new_agent();
        let mut answer = agent.run(request.expect("a request")).expect("the management API answers");
        if answer.status().is_success() {
            return Ok(());
        }
        let refusal: Value = serde_json::from_str(&answer.body_mut().read_to_string().expect("a body")).expect("JSON");
        let reason = refusal["reason"].as_str().unwrap_or_default().split_whitespace();
        Err(format!("{} {}", answer.status().as_u16(), reason.collect::<Vec<_>>().join(" ")))
    }
}

fn sign_token(user: &str, lifetime: Duration) -> String {
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let expiry = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is past 1970") + lifetime;
    let scope = ["rabbitmq.configure:*/*", "rabbitmq.write:*/*", "rabbitmq.read:*/*"];
    let claims = json!({ "sub": user, "aud": ["rabbitmq"], "exp": expiry.as_secs(), "scope": scope });
    let signed = format!("{}.{}", encode(json!({ "alg": "HS256", "kid": "test" })), encode(claims));
    let key = hmac::Key::new(hmac::HMAC_SHA256, variable("AMQP_TEST_OAUTH_KEY").expect("the signing key").as_bytes());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, signed.as_bytes())))
}
