//! Where the broker is, and one attempt to connect to it.

use std::{path::PathBuf, time::Duration};

use amqp_rabbit::{RabbitConfig, RabbitTemplate};
use tokio::time::Instant;

use crate::{
    diagnosis::diagnose,
    failure::{Failure, Problem},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
#[group(id = "connection")]
pub(crate) struct Options {
    /// amqp://user:password@host:port/vhost, or amqps:// [default: $AMQP_URL, else localhost]
    #[arg(long, short, global = true)]
    url: Option<String>,
    /// A .yml, .toml or .properties file with amqp-rabbit.* or spring.rabbitmq.* keys
    #[arg(long, short, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The limit on connecting, and on each answer of the broker [default: 5s to connect, then 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

impl Options {
    pub(crate) fn load(&self) -> Result<RabbitConfig, Failure> {
        let invalid = |error| Failure::new(Problem::Usage, error);
        let config = match (&self.url, &self.config) {
            (Some(_), Some(_)) => return Err(Failure::new(Problem::Usage, "pass --url or --config, not both")),
            (Some(url), None) => RabbitConfig::from_url(url),
            (None, Some(file)) => RabbitConfig::from_file(file),
            (None, None) => RabbitConfig::from_env(),
        };
        let mut config =
            config.map_err(invalid)?.startup_timeout(Duration::ZERO).connection_name("amqp-rabbit command");
        if let Some(timeout) = self.timeout {
            config = config.connect_timeout(timeout).rpc_timeout(timeout).send_timeout(timeout);
        }
        // A service's file may ask for repeats, and those could duplicate a message behind the user's back.
        config.template.retry = None;
        config.validate().map(|()| config).map_err(invalid)
    }
}

/// Connects, does `work`, and says goodbye.
pub(crate) async fn connected<T>(
    config: &RabbitConfig,
    work: impl AsyncFnOnce(&RabbitTemplate) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let started = Instant::now();
    match RabbitTemplate::connect(config.clone()).await {
        Ok(template) => {
            let result = work(&template).await;
            template.close().await;
            result
        }
        Err(error) => Err(diagnose(error, &config.connection, started.elapsed()).await),
    }
}
