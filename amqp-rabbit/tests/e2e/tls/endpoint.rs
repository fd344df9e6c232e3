//! A TLS listener and its certificates: RabbitMQ's own under `.ci/tls`, and else a proxy in front of the broker.

use std::{path::PathBuf, sync::Arc};

use amqp_rabbit::{TlsSettings, prelude::*, test::*};
use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

use crate::rig::Proxy;

/// Its certificate is for `localhost`, from `ca`. It accepts a client with no certificate, or with one from `ca`.
pub(super) struct Endpoint {
    config: RabbitConfig,
    /// `ca`, `server`, `client`, and `stranger` from `other-ca`, each as `.pem` and `.key`.
    folder: PathBuf,
    proxy: Option<(Proxy, tempfile::TempDir)>,
}

impl Endpoint {
    pub(super) async fn start(rabbit: &Rabbit) -> Result<Self> {
        let (Ok(port), Some(folder)) = (std::env::var("AMQP_TEST_TLS_PORT"), std::env::var_os("AMQP_TEST_TLS_DIR"))
        else {
            return Self::proxy(rabbit, false).await;
        };
        Ok(Self {
            config: rabbit.config().addresses([("localhost", port.parse()?)]),
            folder: folder.into(),
            proxy: None,
        })
    }

    pub(super) async fn proxy(rabbit: &Rabbit, demands_certificate: bool) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path().to_owned();
        issue(&folder, "ca", &["server", "client"])?;
        issue(&folder, "other-ca", &["stranger"])?;

        let (provider, mut roots) = (provider(), RootCertStore::empty());
        roots.add(CertificateDer::from_pem_file(folder.join("ca.pem"))?)?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = if demands_certificate { verifier } else { verifier.allow_unauthenticated() };
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(
                vec![CertificateDer::from_pem_file(folder.join("server.pem"))?],
                PrivateKeyDer::from_pem_file(folder.join("server.key"))?,
            )?;
        let acceptor = TlsAcceptor::from(Arc::new(server));
        let proxy = Proxy::relaying(rabbit.config(), move |client, broker| {
            let accepting = acceptor.accept(client).into_fallible();
            async {
                match accepting.await {
                    Ok(client) => Proxy::pass(client, broker).await,
                    // Closing with bytes unread would reset the socket, and the client would miss the alert.
                    Err((_, mut client)) => Ok(tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)?),
                }
            }
        });
        let proxy = proxy.await?;
        let config = proxy.config().addresses([("localhost", proxy.address().port)]);
        Ok(Self { config, folder, proxy: Some((proxy, temporary)) })
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(super) fn config(&self, tls: TlsSettings) -> RabbitConfig {
        self.config.clone().tls(tls)
    }

    pub(super) fn trusting(&self) -> TlsSettings {
        TlsSettings::default().ca_file(self.file("ca.pem"))
    }

    pub(super) fn presenting(&self, name: &str) -> TlsSettings {
        self.trusting().cert_file(self.file(&format!("{name}.pem"))).key_file(self.file(&format!("{name}.key")))
    }

    /// A client's configuration that trusts `authority` and presents the certificate of `holder`.
    pub(super) fn own(&self, authority: &str, holder: &str) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.file(&format!("{authority}.pem")))?)?;
        let certificate = CertificateDer::from_pem_file(self.file(&format!("{holder}.pem")))?;
        let key = PrivateKeyDer::from_pem_file(self.file(&format!("{holder}.key")))?;
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_client_auth_cert(vec![certificate], key)?)
    }

    /// `None` on RabbitMQ's own listener.
    pub(super) fn relay(&self) -> Option<&Proxy> {
        self.proxy.as_ref().map(|(proxy, _)| proxy)
    }
}

/// The product's own choice, which builds without cmake.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn issue(folder: &std::path::Path, authority: &str, holders: &[&str]) -> Result<()> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, authority);
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    std::fs::write(folder.join(format!("{authority}.pem")), issuer.pem())?;
    for holder in holders {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["localhost".to_owned()])?.signed_by(&key, &issuer)?;
        std::fs::write(folder.join(format!("{holder}.pem")), certificate.pem())?;
        std::fs::write(folder.join(format!("{holder}.key")), key.serialize_pem())?;
    }
    Ok(())
}
