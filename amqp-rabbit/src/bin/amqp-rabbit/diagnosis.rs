//! Finds out which step of a failed connect went wrong, by taking the steps one at a time.

use std::{io, time::Duration};

use amqp_rabbit::{Address, ConnectError, ConnectionSettings};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, lookup_host},
    time::timeout,
};

use crate::failure::{Failure, Problem};

/// AMQP's greeting. The blank line makes a web server answer too. No login is sent.
const GREETING: &[u8] = b"AMQP\x00\x00\x09\x01\r\n\r\n";
/// For each step, once the first attempt has waited out the whole time-out.
const SECOND_WAIT: Duration = Duration::from_secs(1);

pub(crate) async fn diagnose(error: ConnectError, settings: &ConnectionSettings, waited: Duration) -> Failure {
    let problem = match &error {
        ConnectError::Refused { address, username, code: 403, .. } => {
            let hint = if username == "guest" { "; RabbitMQ accepts guest only from its own machine" } else { "" };
            let message = format!("{address} refused the login of '{username}'. Check the user and the password{hint}");
            return Failure::new(Problem::Login, message);
        }
        ConnectError::Refused { address, username, vhost, text, .. } => {
            let message =
                format!("{address} accepted the login of '{username}', but not virtual host '{vhost}': {text}");
            return Failure::new(Problem::Vhost, message);
        }
        ConnectError::Config(_) | ConnectError::PasswordFile { .. } => Problem::Usage,
        ConnectError::ConnectionLimit { .. } => Problem::Refused,
        ConnectError::Tls { .. } => Problem::Tls,
        ConnectError::Unreachable { .. } => Problem::Unreachable,
        _ => Problem::Other,
    };
    if let ConnectError::Unreachable { address, .. } | ConnectError::Tls { address, .. } = &error
        && let Some(address) = settings.addresses.iter().find(|node| node.to_string() == *address)
    {
        let limit = settings.connect_timeout;
        let step_limit = if waited < limit { limit } else { limit.min(SECOND_WAIT) };
        match greet(address, step_limit).await.map(|answer| judge(&answer, address, settings.tls.is_some())) {
            Err(failure) | Ok(Some(failure)) => return failure,
            Ok(None) if waited >= limit => {
                let message = format!("{address} takes connections, but finished no AMQP handshake within {limit:?}");
                return Failure::new(Problem::Timeout, message);
            }
            Ok(None) => {}
        }
    }
    Failure::new(problem, error)
}

/// The first bytes that the port answers with, if any.
async fn greet(address: &Address, step_limit: Duration) -> Result<Vec<u8>, Failure> {
    let host = &address.host;
    let resolved = within(step_limit, lookup_host((host.as_str(), address.port))).await;
    let unresolved = |error| Failure::new(Problem::Dns, format!("cannot resolve the host name '{host}': {error}"));
    let candidates: Vec<_> = resolved.map_err(unresolved)?.collect();

    let mut stream =
        within(step_limit, TcpStream::connect(&*candidates)).await.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => Failure::new(
                Problem::Refused,
                format!("nothing listens at {address}: connection refused. Check that the broker runs, and the port"),
            ),
            io::ErrorKind::TimedOut => Failure::new(
                Problem::Timeout,
                format!("no answer from {address}. Check the host, and any firewall between"),
            ),
            _ => Failure::new(Problem::Unreachable, format!("cannot reach {address}: {error}")),
        })?;

    let mut answer = Vec::new();
    let exchange = async {
        stream.write_all(GREETING).await?;
        (&mut stream).take(5).read_to_end(&mut answer).await
    };
    let _ = within(step_limit, exchange).await;
    Ok(answer)
}

/// `None` if the answer says nothing against the port.
fn judge(answer: &[u8], address: &Address, uses_tls: bool) -> Option<Failure> {
    const TLS_ALERT: u8 = 21;
    const TLS_HANDSHAKE: u8 = 22;
    const AMQP_METHOD: u8 = 1;
    let (problem, finding) = match (answer, uses_tls) {
        ([], _) | ([TLS_ALERT | TLS_HANDSHAKE, 3, ..], true) | ([AMQP_METHOD, 0, 0, ..], false) => return None,
        ([TLS_ALERT | TLS_HANDSHAKE, 3, ..], false) => (Problem::Tls, "expects TLS. Use amqps://"),
        ([AMQP_METHOD, 0, 0, ..], true) => {
            (Problem::Tls, "speaks AMQP without TLS. Use amqp://, or the TLS port: 5671")
        }
        (b"HTTP/", _) => (Problem::WrongPort, "is a web server, such as the management UI. AMQP is usually on 5672"),
        ([b'A', b'M', b'Q', b'P', ..], _) => (Problem::WrongPort, "speaks another version of AMQP than 0-9-1"),
        _ => (Problem::WrongPort, "answers, but not in AMQP. That is usually on port 5672, or 5671 with TLS"),
    };
    Some(Failure::new(problem, format!("{address} {finding}")))
}

async fn within<T>(step_limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(step_limit, step).await?
}
