//! Delayed sends: through the plugin where an exchange has it, and through the ladder everywhere else.
//!
//! | Part | Job |
//! |---|---|
//! | [`layout`], [`label`] | The stored format: the ladder's queues, and a waiting message's headers |
//! | [`ladder`], [`bindings`] | Declare what a send needs |
//! | [`service`], [`exit`] | Take due messages from the ladder |
//! | [`timing`], [`relay`], [`senders`] | Decide what becomes of each, and send it there |
//! | [`upkeep`] | Keep the ladder from being deleted |

mod bindings;
mod exit;
mod first_format;
mod label;
mod ladder;
mod layout;
mod overview;
mod relay;
mod senders;
mod service;
mod timing;
mod upkeep;

use std::time::Duration;

use amqp_core::{AdminError, BrokerError, Message, Refusal, wire};
use amqp_transport::Publication;
pub(crate) use label::{PLUGIN_HEADER, restore_delayed};
pub(crate) use ladder::Ladder;
pub use overview::{DelayLevel, Delays, WaitingDelays};
pub(crate) use service::DelayService;
use tokio::time::Instant;

use self::{label::Label, ladder::Format};
use crate::{Returned, draft::Route, error::Failure, failed::set_aside_deaths, template::Shared};

/// The longest delay: 30 days.
pub const MAX_DELAY: Duration = Duration::from_hours(30 * 24);

/// Where a send waits out its delay.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WaitsIn {
    Plugin,
    /// It enters at this level, if the ladder is one that we declare.
    Ladder(Option<u32>),
}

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
    route: &Route,
    message: &mut Message,
    mandatory: bool,
    delay: Duration,
    deadline: Instant,
) -> Result<Option<(Publication, WaitsIn)>, Failure> {
    let Route { exchange, routing_key } = route;
    let Shared { connections, ladder, delay_service, .. } = shared;
    // Which exchanges have the plugin is only known while connected.
    connections.publishing().connected_by(deadline).await.map_err(Failure::Stopped)?;
    if connections.is_plugin_exchange(exchange) {
        message.properties.headers.insert(PLUGIN_HEADER, delay.as_micros().div_ceil(1000) as i64);
        // The plugin returns every mandatory delayed message, and delivers it too.
        let publication = wire::encode(exchange, routing_key, message, false).map_err(Failure::Stopped)?;
        return Ok(Some((publication, WaitsIn::Plugin)));
    }
    // What could not be sent when it is due has to fail now.
    wire::encode(exchange, routing_key, message, mandatory).map_err(Failure::Stopped)?;

    let prepare = async {
        let format = ladder.prepare(layout::ticks(delay), &label::destination(route)).await?;
        delay_service.start().await;
        Ok::<_, AdminError>(format)
    };
    let started = Instant::now();
    let format = match tokio::time::timeout_at(deadline, prepare).await {
        Ok(Ok(format)) => format,
        Ok(Err(error)) if exchange.is_empty() && error.refusal() == Some(Refusal::NoQueue) => {
            let returned = Returned::no_queue(routing_key, std::mem::take(message));
            return if mandatory { Err(Failure::Unroutable(returned.into())) } else { Ok(None) };
        }
        Ok(Err(error)) => return Err(Failure::Stopped(error.into_broker_error())),
        Err(_) => return Err(Failure::Stopped(BrokerError::TimedOut(started.elapsed()))),
    };
    let (ticks, entrance, level) = match format {
        Format::Current => {
            let ticks = ladder.ticks_for(delay, message.body.len());
            (ticks, ladder.layout.entrance_for(ticks), Some(ticks.checked_ilog2().unwrap_or(0)))
        }
        Format::First => (layout::ticks(delay), first_format::level(layout::top_level(delay)), None),
    };
    let due = connections.config().clock.wall_time() + delay;
    let label = Label { route: route.clone(), mandatory, due, user: ladder.user().to_owned() };
    label::erase(message);
    set_aside_deaths(message);
    label.put_on(message, &ladder.layout, ticks);
    let publication = wire::encode(&entrance, routing_key, message, true).map_err(Failure::Stopped)?;
    Ok(Some((publication, WaitsIn::Ladder(level))))
}
