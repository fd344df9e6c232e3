//! TLS, by rustls.

use std::{
    fmt::{self, Display},
    io,
    path::Path,
    sync::Arc,
};

use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};

use super::{Socket, keeper, socket::Tcp};
use crate::TlsSettings;

/// A user's own configuration. It may hold a key, so it is never asked to describe itself.
#[derive(Clone)]
pub(crate) struct OwnConfig(pub(crate) Arc<ClientConfig>);

impl fmt::Debug for OwnConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClientConfig")
    }
}

impl PartialEq for OwnConfig {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for OwnConfig {}

impl Socket for TlsStream<Tcp> {
    fn tcp(&mut self) -> Option<&mut Tcp> {
        Some(self.get_mut().0)
    }
}

/// The files are read at each connect, so renewed certificates are picked up.
pub(super) async fn secure(tcp: Tcp, host: &str, settings: &TlsSettings) -> io::Result<Box<dyn Socket>> {
    let name = settings.server_name.as_deref().unwrap_or(host);
    let name = ServerName::try_from(name.to_owned()).map_err(|error| invalid(format!("server name {name}"), error))?;
    let config = match &settings.own_config {
        Some(OwnConfig(config)) => config.clone(),
        None => {
            let settings = settings.clone();
            Arc::new(keeper::runtime()?.spawn_blocking(move || client_config(&settings)).await??)
        }
    };
    Ok(Box::new(TlsConnector::from(config).connect(name, tcp).await?))
}

fn client_config(settings: &TlsSettings) -> io::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &settings.ca_file {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    // rustls deprecates ring for its lack of post-quantum key exchange, but it builds without cmake. A program that
    // installs another provider as the process default gets that one.
    #[allow(deprecated)]
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()));
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| invalid("protocol versions", error))?
        .with_root_certificates(roots);
    let Some(cert_file) = &settings.cert_file else { return Ok(builder.with_no_client_auth()) };
    let key_file = settings.key_file.as_ref().unwrap_or(cert_file);
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| invalid(key_file.display(), error))?;
    builder.with_client_auth_cert(certificates(cert_file)?, key).map_err(|error| invalid(cert_file.display(), error))
}

fn certificates(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(invalid(file.display(), "it holds no PEM certificate")),
        result => result.map_err(|error| invalid(file.display(), error)),
    }
}

/// rustls reports a refused certificate with this kind too.
fn invalid(subject: impl Display, error: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{subject}: {error}"))
}
