//! Delayed sends: through the plugin where an exchange has it, and through the ladder everywhere else.

mod headers;
mod ladder;
mod layout;

use std::time::Duration;

use amqp_core::{BrokerError, Destination, Message, Refusal, wire};
use amqp_transport::Publication;
pub(crate) use headers::{PLUGIN_HEADER, erase_ladder};
pub(crate) use ladder::Ladder;
pub(crate) use layout::level_of;
use tokio::time::Instant;

use crate::{Returned, draft::Route, error::Failure, failed::set_aside_timers, template::Shared};

/// The longest delay: 30 days.
pub const MAX_DELAY: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Takes the delay off a message. A positive `x-delay` header counts, as Spring users write it.
pub(crate) fn take(message: &mut Message) -> Result<Option<Duration>, String> {
    let header = message.header::<i64>(PLUGIN_HEADER).map_err(|error| error.to_string())?;
    let header = header.and_then(|ms| u64::try_from(ms).ok()).map(Duration::from_millis);
    let Some(delay) = message.properties.delay.take().or(header) else { return Ok(None) };
    message.properties.headers.remove(PLUGIN_HEADER);
    if delay > MAX_DELAY {
        return Err(format!("the delay of {delay:?} is over the limit of 30 days"));
    }
    Ok(Some(delay).filter(|delay| !delay.is_zero()))
}

/// `None` if it may be unroutable, and is.
pub(crate) async fn route(
    shared: &Shared,
    Route { exchange, routing_key }: &Route,
    message: &mut Message,
    mandatory: bool,
    delay: Duration,
    deadline: Instant,
) -> Result<Option<Publication>, Failure> {
    let connections = &shared.connections;
    // Which exchanges have the plugin is only known while connected.
    connections.publishing().connected_by(deadline).await.map_err(Failure::Stopped)?;
    if connections.is_plugin_exchange(exchange) {
        message.properties.headers.insert(PLUGIN_HEADER, delay.as_micros().div_ceil(1000) as i64);
        // The plugin returns every mandatory delayed message, and delivers it too.
        return wire::encode(exchange, routing_key, message, false).map(Some).map_err(Failure::Stopped);
    }

    let destination = match exchange.as_str() {
        "" => Destination::Queue(routing_key.clone()),
        name => Destination::Exchange(name.to_owned()),
    };
    let ticks = layout::ticks(delay);
    let started = Instant::now();
    match tokio::time::timeout_at(deadline, shared.ladder.prepare(connections, ticks, Some(&destination))).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) if exchange.is_empty() && error.refusal() == Some(Refusal::NoQueue) => {
            let returned = Returned::no_queue(routing_key, std::mem::take(message));
            return if mandatory { Err(Failure::Unroutable(returned.into())) } else { Ok(None) };
        }
        Ok(Err(error)) => return Err(Failure::Stopped(error.into_broker_error())),
        Err(_) => return Err(Failure::Stopped(BrokerError::TimedOut(started.elapsed()))),
    }
    erase_ladder(message);
    set_aside_timers(message);
    headers::address(message, ticks, &destination);
    wire::encode(&layout::level(ticks.ilog2()), routing_key, message, true).map(Some).map_err(Failure::Stopped)
}
