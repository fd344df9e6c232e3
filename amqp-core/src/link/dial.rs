//! Opens one connection to one address.

use std::{io, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use lapin::{
    AsyncTcpStream, ConnectionProperties, ErrorKind,
    uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo, SASLMechanism},
};
use parking_lot::Mutex;
use tokio::net::TcpStream;

#[cfg(feature = "tls")]
use super::tls::secure;
use super::{
    home::Home,
    quiet, reactor,
    socket::{ReadHalf, Socket, SocketState, WriteHalf},
};
use crate::{Address, BrokerError, ConnectError, ConnectionSettings, Credentials};

/// What a connection is for. The broker shows it after the connection's name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Publishing,
    Consuming,
    Declaring,
    Raw,
}

impl Purpose {
    fn as_str(self) -> &'static str {
        match self {
            Self::Publishing => "publishing",
            Self::Consuming => "consuming",
            Self::Declaring => "declaring",
            Self::Raw => "raw",
        }
    }
}

/// A lapin connection whose socket is cut when this is dropped, so no thread outlives it.
pub(super) struct Dialled {
    pub(super) connection: lapin::Connection,
    pub(super) socket: CutOnDrop,
}

pub(super) struct CutOnDrop(pub(super) Arc<SocketState>);

impl Drop for CutOnDrop {
    fn drop(&mut self) {
        self.0.cut(BrokerError::Closed);
    }
}

pub(super) async fn dial(
    settings: &ConnectionSettings,
    address: &Address,
    purpose: Purpose,
) -> Result<Dialled, ConnectError> {
    let (timeout, credentials) = (settings.connect_timeout, credentials(settings).await?);
    let attempt = tokio::time::timeout(timeout, handshake(settings, credentials, address, purpose));
    attempt.await.unwrap_or_else(|_| Err(unreachable(address, format!("no answer within {timeout:?}"))))
}

/// The provider is the user's code: a panic in it must not end the supervisor.
async fn credentials(settings: &ConnectionSettings) -> Result<Credentials, ConnectError> {
    let Some(provider) = &settings.credentials_provider else { return Ok(settings.credentials.clone()) };
    let asked = AssertUnwindSafe(async { provider.credentials().await }).catch_unwind();
    Err(ConnectError::Credentials(match tokio::time::timeout(settings.connect_timeout, asked).await {
        Ok(Ok(Ok(credentials))) => return Ok(credentials),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(_)) => "it panicked".into(),
        Err(_) => format!("no answer within {:?}", settings.connect_timeout),
    }))
}

async fn handshake(
    settings: &ConnectionSettings,
    credentials: Credentials,
    address: &Address,
    purpose: Purpose,
) -> Result<Dialled, ConnectError> {
    let (socket, raw) = (CutOnDrop(Arc::default()), purpose == Purpose::Raw);
    let connected = Home::connect(settings, address, purpose, socket.0.clone()).await;
    let (home, transport) = connected.map_err(|error| io_failure(address, &error))?;
    let stream = Mutex::new(Some(Socket::new(home, transport, socket.0.clone(), raw)));
    let silent = !raw && quiet::would_be_noise();
    // lapin calls this on its I/O thread.
    let hand_over = async move |_, _| match stream.lock().take() {
        Some(stream) => {
            silent.then(quiet::silence_this_thread);
            Ok(AsyncTcpStream::Plain(stream))
        }
        None => Err(io::Error::from(io::ErrorKind::NotConnected).into()),
    };
    let username = credentials.username.clone();
    let uri = AMQPUri {
        authority: AMQPAuthority {
            userinfo: AMQPUserInfo { username: credentials.username, password: credentials.password },
            host: address.host.clone(),
            port: address.port,
        },
        vhost: settings.vhost.clone(),
        query: AMQPQueryString {
            frame_max: settings.frame_max,
            channel_max: settings.channel_max,
            heartbeat: Some(u16::try_from(settings.heartbeat.as_millis().div_ceil(1000)).unwrap_or(u16::MAX)),
            connection_timeout: None,
            auth_mechanism: settings.external_auth.then_some(SASLMechanism::External),
        },
        ..AMQPUri::default()
    };
    let name = format!("{} ({})", settings.name.as_deref().unwrap_or("amqp-rabbit"), purpose.as_str());
    let properties = ConnectionProperties::default().with_connection_name(name.into());
    let (bell, runtime) = (socket.0.bell.clone(), reactor::runtime(socket.0.bell.clone(), silent));
    match bell.attend(lapin::Connection::connector(uri, runtime, hand_over, properties)).await {
        Ok(connection) => Ok(Dialled { connection, socket }),
        Err(error) => Err(match error.kind() {
            ErrorKind::ProtocolError(refusal) if matches!(refusal.get_id(), 403 | 530) => ConnectError::Refused {
                address: address.to_string(),
                username,
                vhost: settings.vhost.clone(),
                code: refusal.get_id(),
                text: refusal.get_message().to_string(),
            },
            // RabbitMQ hangs up without a word on a mechanism that it does not offer.
            ErrorKind::IOError(cause) if settings.external_auth && cause.kind() != io::ErrorKind::InvalidData => {
                unreachable(
                    address,
                    format!("{cause}; a broker that does not offer the EXTERNAL login hangs up like this"),
                )
            }
            ErrorKind::IOError(cause) => io_failure(address, cause),
            _ => unreachable(address, error.to_string()),
        }),
    }
}

/// The bytes to and from a broker, inside TLS if the settings ask for it.
#[doc(hidden)]
pub async fn open_transport(settings: &ConnectionSettings, address: &Address) -> io::Result<(ReadHalf, WriteHalf)> {
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    if let Some(tls) = &settings.tls {
        return secure(stream, &address.host, tls).await;
    }
    let (reader, writer) = stream.into_split();
    Ok((Box::new(reader), Box::new(writer)))
}

fn io_failure(address: &Address, error: &io::Error) -> ConnectError {
    match error.kind() {
        io::ErrorKind::InvalidData => ConnectError::Tls { address: address.to_string(), cause: error.to_string() },
        _ => unreachable(address, error.to_string()),
    }
}

fn unreachable(address: &Address, cause: String) -> ConnectError {
    ConnectError::Unreachable { address: address.to_string(), cause }
}

#[cfg(not(feature = "tls"))]
async fn secure(_: TcpStream, _: &str, _: &crate::TlsSettings) -> io::Result<(ReadHalf, WriteHalf)> {
    Err(io::Error::new(io::ErrorKind::InvalidData, "this build has no TLS: turn on the `tls` feature"))
}
