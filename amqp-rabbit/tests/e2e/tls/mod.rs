//! TLS: private authorities, host names, client certificates, and no way back to plaintext.

mod endpoint;

use amqp_rabbit::{ConnectError, TlsSettings, prelude::*, test::*};
use anyhow::Result;
use endpoint::Endpoint;

use crate::rig::*;

/// The failure comes at once, however long the start may wait.
async fn tls_failure(config: RabbitConfig) -> ConnectError {
    let error = soon(RabbitTemplate::connect(config.startup_timeout(PATIENCE * 2))).await.unwrap_err();
    assert!(matches!(error, ConnectError::Tls { .. }), "{error:?}");
    error
}

async fn round_trip(config: RabbitConfig) -> Result<RabbitTemplate> {
    let (template, body) = (connect(config, &["secret"]).await?, vec![7_u8; 500_000]);
    template.convert_and_send("", "secret", &body).await?;
    assert!(next(&template, "secret").await?.body == body);
    Ok(template)
}

#[rabbit_test]
async fn a_private_authority_is_trusted_when_it_is_named(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    let template = round_trip(endpoint.config(endpoint.trusting())).await?;
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &1).await), "unroutable");
    assert_eq!(template.admin().raw_channel().await?.queue_purge("secret".into(), Default::default()).await?, 0);
    Ok(())
}

#[rabbit_test]
async fn a_rustls_configuration_of_ones_own_decides_trust_and_identity(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    let own = |authority, holder| anyhow::Ok(TlsSettings::default().client_config(endpoint.own(authority, holder)?));
    round_trip(endpoint.config(own("ca", "client")?)).await?;
    assert_mentions(tls_failure(endpoint.config(own("other-ca", "client")?)).await, &["UnknownIssuer"]);
    tls_failure(endpoint.config(own("ca", "stranger")?)).await;
    Ok(())
}

#[rabbit_test]
async fn a_certificate_from_an_unknown_authority_is_refused(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    for tls in [TlsSettings::default(), TlsSettings::default().ca_file(endpoint.file("other-ca.pem"))] {
        assert_mentions(tls_failure(endpoint.config(tls)).await, &["UnknownIssuer"]);
    }
    Ok(())
}

#[rabbit_test]
async fn the_host_name_is_checked(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    let config = endpoint.config(endpoint.trusting());
    let by_number = config.clone().addresses([("127.0.0.1", config.connection.addresses[0].port)]);
    assert_mentions(tls_failure(by_number.clone()).await, &["not valid for name", "127.0.0.1"]);
    assert_mentions(tls_failure(config.tls(endpoint.trusting().server_name("other.test"))).await, &["other.test"]);
    round_trip(by_number.tls(endpoint.trusting().server_name("localhost"))).await.map(drop)
}

#[rabbit_test]
async fn a_client_certificate_is_accepted_only_from_the_brokers_authority(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    round_trip(endpoint.config(endpoint.presenting("client"))).await?;
    tls_failure(endpoint.config(endpoint.presenting("stranger"))).await;
    Ok(())
}

#[rabbit_test]
async fn a_demanded_client_certificate_is_read_again_at_each_connect(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::proxy(&rabbit, true).await?;
    assert_mentions(tls_failure(endpoint.config(endpoint.trusting())).await, &["CertificateRequired"]);
    let template = round_trip(endpoint.config(endpoint.presenting("client"))).await?;

    std::fs::rename(endpoint.file("client.pem"), endpoint.file("renewed.pem"))?;
    endpoint.relay().expect("no proxy").cut();
    until(|| async { template.health().reason.is_some_and(|reason| reason.contains("client.pem")) }).await;
    std::fs::rename(endpoint.file("renewed.pem"), endpoint.file("client.pem"))?;
    Ok(template.convert_and_send("", "secret", &1).await?)
}

/// The broker behind the proxy sees no certificate, and so does not offer the mechanism.
#[rabbit_test]
async fn external_logs_in_by_certificate_or_says_that_the_broker_does_not_offer_it(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    let config = endpoint.config(endpoint.presenting("client")).credentials("nobody", "unused").external_auth(true);
    if endpoint.relay().is_none() {
        return round_trip(config).await.map(drop);
    }
    // RabbitMQ waits 3 s before it hangs up.
    let config = config.startup_timeout(Duration::from_secs(if rabbit.is_bundled() { 1 } else { 4 }));
    until(|| async { RabbitTemplate::connect(config.clone()).await.unwrap_err().to_string().contains("EXTERNAL") })
        .await;
    Ok(())
}

#[rabbit_test]
async fn a_file_that_cannot_be_used_is_named(rabbit: Rabbit) -> Result<()> {
    let endpoint = Endpoint::start(&rabbit).await?;
    for (tls, named) in [
        (TlsSettings::default().ca_file(endpoint.file("absent.pem")), "absent.pem"),
        (TlsSettings::default().ca_file(endpoint.file("client.key")), "client.key"),
        (endpoint.presenting("client").key_file(endpoint.file("ca.pem")), "ca.pem"),
        (endpoint.presenting("client").key_file(endpoint.file("stranger.key")), "client.pem"),
    ] {
        assert_mentions(tls_failure(endpoint.config(tls)).await, &[named]);
    }
    Ok(())
}

#[rabbit_test]
async fn amqps_never_falls_back_to_plaintext(rabbit: Rabbit) -> Result<()> {
    let (record, mut first_bytes) = Seen::new();
    let plain = Proxy::relaying(rabbit.config(), move |client, broker| {
        let record = record.clone();
        async move {
            let mut first = [0];
            anyhow::ensure!(client.peek(&mut first).await? == 1);
            record(first[0]).await;
            Proxy::pass(client, broker).await
        }
    });
    let plain = plain.await?;
    let config = RabbitConfig::from_url(format!("amqps://{}", plain.address()))?.startup_timeout(BRIEF * 5);
    const TLS_HANDSHAKE: u8 = 22;
    let mut seen = Vec::new();
    while seen.len() < 2 {
        assert!(RabbitTemplate::connect(config.clone()).await.is_err());
        seen.extend(first_bytes.so_far());
    }
    assert!(seen.iter().all(|byte| *byte == TLS_HANDSHAKE), "{seen:?}");
    Ok(())
}
