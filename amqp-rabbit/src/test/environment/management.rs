//! Calls to RabbitMQ's management API.

use std::{error::Error, fmt, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use ureq::{
    Agent,
    http::{Request, StatusCode},
};
use url::Url;

use crate::{Address, BoxError, ConnectionSettings};

const PORT_OFFSET: u16 = 10_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Management {
    agent: Agent,
    /// With no login in it.
    base: String,
    authorization: String,
}

/// An answer that is no success.
#[derive(Debug)]
pub(super) struct Rejected {
    call: String,
    status: StatusCode,
    /// RabbitMQ's words, which may quote the request.
    pub(super) reason: Option<String>,
}

impl Management {
    /// The API at `url`, or else where RabbitMQ has it by default.
    pub(super) fn find(amqp: &ConnectionSettings, url: Option<&str>) -> Result<Option<Self>, BoxError> {
        let mut url = match (url, amqp.addresses.first()) {
            (Some(url), _) if url.eq_ignore_ascii_case("none") => return Ok(None),
            (Some(url), _) => Url::parse(url).map_err(|error| format!("AMQP_TEST_MANAGEMENT_URL: {error}"))?,
            // A login that was meant for TLS is not sent in the clear on a guess.
            (None, Some(address)) if amqp.tls.is_none() && address.port <= u16::MAX - PORT_OFFSET => {
                Url::parse(&format!("http://{}", Address::new(&address.host, address.port + PORT_OFFSET)))?
            }
            (None, _) => return Ok(None),
        };
        if url.scheme() != "http" {
            return Err("AMQP_TEST_MANAGEMENT_URL must start with http://, or be \"none\"".into());
        }
        let login = match url.password() {
            Some(password) => percent_decode_str(&format!("{}:{password}", url.username())).collect(),
            None => format!("{}:{}", amqp.credentials.username, amqp.credentials.password).into_bytes(),
        };
        let _ = (url.set_username(""), url.set_password(None));
        let agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        Ok(Some(Self {
            agent: agent.build().new_agent(),
            base: url.as_str().trim_end_matches('/').trim_end_matches("/api").to_owned(),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(login)),
        }))
    }

    /// Gives the answer's JSON, or null if it has none.
    pub(super) fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, BoxError> {
        let url = format!("{}/api/{path}", self.base);
        let call = format!("{method} {url}");
        let request = Request::builder()
            .method(method)
            .uri(&url)
            .header("authorization", &self.authorization)
            .header("content-type", "application/json")
            .body(body.map(Value::to_string).unwrap_or_default())?;
        let mut response = self.agent.run(request).map_err(|error| format!("{call}: {error}"))?;
        let text = response.body_mut().read_to_vec().map_err(|error| format!("{call}: {error}"))?;
        let answer: Value = serde_json::from_slice(&text).unwrap_or_default();
        let status = response.status();
        // Some other web server may answer 200 to anything.
        if matches!(status.as_u16(), 201 | 204) || (status == StatusCode::OK && answer.is_object()) {
            return Ok(answer);
        }
        let reason = answer.get("reason").map(|reason| reason.as_str().map_or_else(|| reason.to_string(), Into::into));
        Err(Rejected { call, status, reason }.into())
    }

    /// False if there was nothing to delete.
    pub(super) fn delete(&self, path: &str) -> Result<bool, BoxError> {
        let Err(error) = self.call("DELETE", path, None) else { return Ok(true) };
        match error.downcast_ref() {
            Some(Rejected { status: StatusCode::NOT_FOUND, .. }) => Ok(false),
            _ => Err(error),
        }
    }
}

/// A name as one part of a URL.
pub(in crate::test) fn escape(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: http status: {}", self.call, self.status)?;
        match &self.reason {
            Some(reason) => write!(f, ": {}", reason.trim()),
            None => Ok(()),
        }
    }
}

impl Error for Rejected {}
