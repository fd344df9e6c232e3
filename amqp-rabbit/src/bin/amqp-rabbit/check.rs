//! `amqp-rabbit check`.

use amqp_rabbit::{Address, RabbitConfig};
use futures::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use crate::{connect::connected, failure::Failure, output::Report};

/// A client would pass over a node that is down, so each is tried alone.
pub(crate) async fn run(config: RabbitConfig) -> Report {
    let settings = &config.connection;
    let results = join_all(settings.addresses.iter().map(|address| log_in(&config, address))).await;
    let (user, vhost, tls) = (&settings.credentials.username, &settings.vhost, settings.tls.is_some());

    let (mut lines, mut nodes, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (address, result) in settings.addresses.iter().map(Address::to_string).zip(results) {
        match result {
            Ok(millis) => {
                let login = if settings.external_auth { "with the certificate".into() } else { format!("as '{user}'") };
                let security = if tls { "over TLS" } else { "without TLS" };
                lines.push(format!("ok: logged in to '{vhost}' at {address} {login}, {security}, in {millis} ms"));
                nodes.push(json!({ "address": address, "ok": true, "milliseconds": millis }));
            }
            Err(failure) => {
                let Failure { problem, message } = &failure;
                nodes.push(json!({ "address": address, "ok": false, "problem": problem, "message": message }));
                failures.push(failure);
            }
        }
    }
    let failure = failures.into_iter().reduce(|first, next| {
        let message = format!("{}; {}", first.message, next.message);
        Failure { message, ..first }
    });
    Report { lines, json: json!({ "user": user, "vhost": vhost, "tls": tls, "nodes": nodes }), failure }
}

async fn log_in(config: &RabbitConfig, address: &Address) -> Result<u128, Failure> {
    let started = Instant::now();
    connected(&config.clone().addresses([address.clone()]), async |_| Ok(started.elapsed().as_millis())).await
}
