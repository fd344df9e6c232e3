//! The handshake.

use std::time::Duration;

use amq_protocol::{
    frame::{AMQPFrame, ProtocolVersion},
    protocol::{
        AMQPClass,
        connection::{AMQPMethod, Open, StartOk, TuneOk},
    },
    types::{AMQPValue, FieldTable},
};
use amqp_transport::{
    BrokerError, OpenOptions,
    dialer::{LoggedIn, Pipe},
};

use super::{control::ConnectionControl, frames};

/// Those that lapin announces and the broker acts on.
const CAPABILITIES: [&str; 5] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "publisher_confirms",
];

pub(super) async fn log_in(mut pipe: Pipe, options: &OpenOptions) -> Result<LoggedIn, BrokerError> {
    frames::write(&mut pipe, AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1())).await?;
    next_method(&mut pipe).await?;

    send(&mut pipe, AMQPMethod::StartOk(start_ok(options))).await?;
    let AMQPMethod::Tune(tune) = next_method(&mut pipe).await? else {
        return Err(frames::disconnected("the broker did not take the login"));
    };

    let heartbeat = u16::try_from(options.heartbeat.as_secs()).unwrap_or(u16::MAX);
    let tune_ok = TuneOk { channel_max: tune.channel_max, frame_max: tune.frame_max, heartbeat };
    send(&mut pipe, AMQPMethod::TuneOk(tune_ok)).await?;
    send(&mut pipe, AMQPMethod::Open(Open { virtual_host: options.vhost.as_str().into() })).await?;
    let AMQPMethod::OpenOk(_) = next_method(&mut pipe).await? else {
        return Err(frames::disconnected("the broker did not open the virtual host"));
    };

    let heartbeat = Duration::from_secs(heartbeat.into());
    let control = ConnectionControl::start(pipe, tune.channel_max, heartbeat);
    Ok(LoggedIn { control: Box::new(control), frame_max: tune.frame_max as usize, heartbeat })
}

fn start_ok(options: &OpenOptions) -> StartOk {
    let mut capabilities = FieldTable::default();
    for name in CAPABILITIES {
        capabilities.insert(name.into(), AMQPValue::Boolean(true));
    }
    let mut client_properties = FieldTable::default();
    client_properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    client_properties.insert("connection_name".into(), AMQPValue::LongString(options.name.as_str().into()));
    let response = format!("\0{}\0{}", options.username, options.password);
    StartOk { client_properties, mechanism: "PLAIN".into(), response: response.into(), locale: "en_US".into() }
}

async fn send(pipe: &mut Pipe, method: AMQPMethod) -> Result<(), BrokerError> {
    frames::write(pipe, AMQPFrame::Method(0, AMQPClass::Connection(method))).await
}

async fn next_method(pipe: &mut Pipe) -> Result<AMQPMethod, BrokerError> {
    loop {
        if let AMQPFrame::Method(_, AMQPClass::Connection(method)) = frames::read(pipe).await? {
            return Ok(method);
        }
    }
}
