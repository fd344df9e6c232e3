//! Gets the credentials of the moment, and opens a connection with them.

use std::{fs::File, io::Read, panic::AssertUnwindSafe, path::Path};

use amqp_transport::{Connection, OpenError, OpenOptions, Refusal};
use futures::FutureExt;

use crate::{Address, ConnectError, ConnectionSettings, Credentials, CredentialsProvider, RawChannel};

/// Far above any token that RabbitMQ takes.
const MAX_PASSWORD_FILE: u64 = 64 * 1024;

/// Also gives the credentials that it logged in with. The broker shows `purpose` after the connection's name.
pub(crate) async fn open_connection(
    settings: &ConnectionSettings,
    address: &Address,
    purpose: &str,
) -> Result<(Connection, Credentials), ConnectError> {
    let credentials = current_credentials(settings).await?;
    let options = open_options(settings, &credentials, address, purpose);
    let connection = Connection::open(&options).await.map_err(|error| connect_error(error, settings, &options))?;
    Ok((connection, credentials))
}

pub(crate) async fn open_raw_channel(
    settings: &ConnectionSettings,
    address: &Address,
) -> Result<RawChannel, ConnectError> {
    let options = open_options(settings, &current_credentials(settings).await?, address, "raw");
    RawChannel::open(&options).await.map_err(|error| connect_error(error, settings, &options))
}

pub(super) async fn current_credentials(settings: &ConnectionSettings) -> Result<Credentials, ConnectError> {
    if let Some(provider) = &settings.credentials_provider {
        return ask(provider.as_ref(), settings).await.map_err(ConnectError::Credentials);
    }
    let Some(path) = &settings.password_file else { return Ok(settings.credentials.clone()) };
    match read_password(path) {
        Ok(password) => Ok(Credentials::new(&settings.credentials.username, password)),
        Err(cause) => Err(ConnectError::PasswordFile { path: path.clone(), cause }),
    }
}

/// The provider is the user's code, so neither a panic nor a hang in it may stop the supervisor.
async fn ask(provider: &dyn CredentialsProvider, settings: &ConnectionSettings) -> Result<Credentials, String> {
    let asked = AssertUnwindSafe(async { provider.credentials().await }).catch_unwind();
    match tokio::time::timeout(settings.connect_timeout, asked).await {
        Ok(Ok(answer)) => answer.map_err(|error| error.to_string()),
        Ok(Err(_)) => Err("it panicked".into()),
        Err(_) => Err(format!("no answer within {:?}", settings.connect_timeout)),
    }
}

/// The file is small and local, so it is read in place. The blocking pool may be full of handlers.
fn read_password(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_PASSWORD_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_PASSWORD_FILE {
        return Err("it is larger than 64 KiB".into());
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged || text.contains('\0') {
        return Err("it is not UTF-8 text".into());
    }
    // Spaces can be part of a password, so only line ends and blank lines go.
    let mut lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    match (lines.next(), lines.next()) {
        (Some(password), None) => Ok(password.to_owned()),
        (None, _) => Err("it is empty".into()),
        _ => Err("it has more than one line, and must hold the password alone".into()),
    }
}

fn open_options(
    settings: &ConnectionSettings,
    credentials: &Credentials,
    address: &Address,
    purpose: &str,
) -> OpenOptions {
    OpenOptions {
        address: address.clone(),
        tls: settings.tls.clone(),
        username: credentials.username.clone(),
        password: credentials.password.clone(),
        external_auth: settings.external_auth,
        vhost: settings.vhost.clone(),
        name: format!("{} ({purpose})", settings.name.as_deref().unwrap_or("amqp-rabbit")),
        heartbeat: settings.heartbeat,
        channel_max: settings.channel_max,
        frame_max: settings.frame_max,
        connect_timeout: settings.connect_timeout,
        call_timeout: settings.rpc_timeout,
        refusal_log: settings.refusal_log.clone(),
        dialer: settings.dialer.clone(),
    }
}

fn connect_error(error: OpenError, settings: &ConnectionSettings, options: &OpenOptions) -> ConnectError {
    if let (OpenError::Refused { code: 403, .. }, Some(path)) = (&error, &settings.password_file)
        && options.password.trim() != options.password
    {
        let cause = "the broker refused it, and it starts or ends with a space, which counts as part of it".into();
        return ConnectError::PasswordFile { path: path.clone(), cause };
    }
    let address = options.address.to_string();
    match error {
        OpenError::Unreachable(cause) => ConnectError::Unreachable { address, cause },
        OpenError::Tls(cause) => ConnectError::Tls { address, cause },
        OpenError::Refused { code, text } if Refusal::classify(code, &text) == Refusal::ConnectionLimit => {
            ConnectError::ConnectionLimit { address, text }
        }
        OpenError::Refused { code, text } => ConnectError::Refused {
            address,
            username: options.username.clone(),
            vhost: options.vhost.clone(),
            code,
            text,
        },
    }
}
