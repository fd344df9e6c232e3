//! A fresh virtual host for one test, through RabbitMQ's management API.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ureq::{Agent, http::Request};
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

/// Deleted when this is dropped.
pub(super) struct Vhost {
    pub(super) name: String,
    management: Management,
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
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        Ok(Some(Self {
            agent: agent.build().new_agent(),
            base: url.as_str().trim_end_matches('/').trim_end_matches("/api").to_owned(),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(login)),
        }))
    }

    pub(super) fn create_vhost(self, user: &str) -> Result<Vhost, BoxError> {
        let name = format!("amqp-rabbit-test-{}", uuid::Uuid::new_v4().simple());
        self.call("PUT", &format!("vhosts/{name}"), "{}")?;
        let permissions = format!("permissions/{name}/{}", utf8_percent_encode(user, NON_ALPHANUMERIC));
        let vhost = Vhost { name, management: self };
        vhost.management.call("PUT", &permissions, r#"{"configure":".*","write":".*","read":".*"}"#)?;
        Ok(vhost)
    }

    fn call(&self, method: &str, path: &str, body: &str) -> Result<(), BoxError> {
        let url = format!("{}/api/{path}", self.base);
        let request = Request::builder()
            .method(method)
            .uri(&url)
            .header("authorization", &self.authorization)
            .header("content-type", "application/json");
        match self.agent.run(request.body(body)?) {
            Ok(response) if matches!(response.status().as_u16(), 201 | 204) => Ok(()),
            Ok(response) => Err(format!("{method} {url}: http status: {}", response.status()).into()),
            Err(error) => Err(format!("{method} {url}: {error}").into()),
        }
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        if let Err(error) = self.management.call("DELETE", &format!("vhosts/{}", self.name), "") {
            eprintln!("the test's virtual host is left on the broker: {error}");
        }
    }
}
