//! Has lapin log in over a socket of ours.

use std::{io, sync::Arc, time::Duration};

use lapin::{
    AsyncTcpStream, ConnectionProperties,
    uri::{AMQPAuthority, AMQPQueryString, AMQPUri, AMQPUserInfo, SASLMechanism},
};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{LapinControl, lapin_control::Tasks, pipe::Pipe, quiet, reactor};
use crate::{
    BrokerError, OpenError, OpenOptions,
    driver::{Driver, keeper},
};

/// By default RabbitMQ takes a login frame of 4 KiB, or 8 KiB from 4.1.
const LARGE_TOKEN: usize = 3500;

/// Whose calls lapin will get.
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    Transport,
    /// lapin then runs the user's delegates as its own tasks, so those stay off the keeper, and their logs are kept.
    User,
}

pub(crate) async fn handshake(
    driver: &Arc<Driver>,
    options: &OpenOptions,
    caller: Caller,
) -> Result<LapinControl, OpenError> {
    let keeper = keeper::runtime().map_err(|error| OpenError::Unreachable(error.to_string()))?;
    let (executor, silent) = match caller {
        Caller::Transport => (keeper.clone(), quiet::would_be_noise()),
        Caller::User => (Handle::current(), false),
    };
    let tasks = Tasks { executor: executor.clone(), driver: driver.clone() };

    let pipe = Mutex::new(Some(Pipe(driver.clone())));
    let hand_over_pipe = async move |_, _| {
        // This runs on lapin's own thread, or else on the executor's.
        quiet::set_for_this_thread(silent);
        let pipe = pipe.lock().take().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        Ok(AsyncTcpStream::Plain(pipe))
    };
    let uri = uri(options);
    let runtime = reactor::runtime(executor);
    let properties = ConnectionProperties::default().with_connection_name(options.name.as_str().into());
    let connecting = tasks.run(async move {
        quiet::set_for_this_thread(silent);
        lapin::Connection::connector(uri, runtime, hand_over_pipe, properties).await
    });
    let connection = connecting.await.map_err(|error| open_error(error, driver, options))?;

    let control = LapinControl { connection: Arc::new(connection), tasks };
    let heartbeat = Duration::from_secs(control.connection.configuration().heartbeat().into());
    driver.with(|state| state.machine.tune(control.frame_max(), heartbeat));
    keeper.spawn(keeper::keep(driver.clone()));
    Ok(control)
}

fn uri(options: &OpenOptions) -> AMQPUri {
    let userinfo = AMQPUserInfo { username: options.username.clone(), password: options.password.clone() };
    let heartbeat_seconds = u16::try_from(options.heartbeat.as_millis().div_ceil(1000)).unwrap_or(u16::MAX);
    AMQPUri {
        authority: AMQPAuthority { userinfo, host: options.address.host.clone(), port: options.address.port },
        vhost: options.vhost.clone(),
        query: AMQPQueryString {
            frame_max: options.frame_max,
            channel_max: options.channel_max,
            heartbeat: Some(heartbeat_seconds),
            auth_mechanism: options.external_auth.then_some(SASLMechanism::External),
            ..AMQPQueryString::default()
        },
        ..AMQPUri::default()
    }
}

pub(super) fn open_error(from_lapin: BrokerError, driver: &Driver, options: &OpenOptions) -> OpenError {
    let (reason, tls_failed) = driver.with(|state| (state.machine.end().cloned(), state.tls_failed));
    match reason.unwrap_or(from_lapin) {
        BrokerError::Refused { code: code @ (403 | 530), text } => OpenError::Refused { code, text },
        reason if tls_failed => OpenError::Tls(reason.cause()),
        BrokerError::Disconnected(cause) if options.external_auth => OpenError::Unreachable(format!(
            "{cause}; a broker that does not offer the EXTERNAL login hangs up like this"
        )),
        BrokerError::Disconnected(cause) if options.password.len() > LARGE_TOKEN => OpenError::Unreachable(format!(
            "{cause}; the token is {} bytes, and RabbitMQ hangs up like this if that is over its initial_frame_max",
            options.password.len()
        )),
        reason => OpenError::Unreachable(reason.cause()),
    }
}
