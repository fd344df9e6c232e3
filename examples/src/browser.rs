use std::net::SocketAddr;

use anyhow::Result;
use tokio::task::spawn_blocking;
use ureq::Agent;

use crate::PATIENCE;

/// Visits an example's own web server. A status of 400 or more is an error.
#[derive(Debug)]
pub struct Browser {
    agent: Agent,
    server: SocketAddr,
}

impl Browser {
    /// A visitor of the server at this address.
    pub fn new(server: SocketAddr) -> Self {
        Self { agent: Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into(), server }
    }

    /// The text at a path.
    pub async fn get(&self, path: &str) -> Result<String> {
        let request = self.agent.get(self.url(path));
        Ok(spawn_blocking(|| request.call()?.body_mut().read_to_string()).await??)
    }

    /// Posts text to a path.
    pub async fn post(&self, path: &str, body: &'static str) -> Result<()> {
        let request = self.agent.post(self.url(path));
        Ok(spawn_blocking(move || request.send(body).map(drop)).await??)
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server)
    }
}
