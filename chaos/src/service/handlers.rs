//! Handlers that fail, panic and dawdle as the script says.

use std::sync::Arc;

use amqp_rabbit::prelude::*;

use crate::{
    protocol::{Note, time_in},
    script::{CONCURRENT, MANUAL, Numbered, ORDERED, Role, Script},
};

const ATTEMPTS_IN_PROCESS: u32 = 3;
const BROKER_RETRY_PAUSE: Duration = Duration::from_millis(70);
const RETRY: RetryPolicy = RetryPolicy::attempts(ATTEMPTS_IN_PROCESS)
    .backoff(Duration::from_millis(1), 4.0, Duration::from_millis(4))
    .then_later(2, BROKER_RETRY_PAUSE);
const SLOW: Duration = Duration::from_millis(2);

pub(super) struct ScriptedPanic;

pub(super) fn listeners(script: &Script) -> [Listener; 3] {
    let ack_mode = if script.ack_none { AckMode::None } else { AckMode::Auto };
    let breaker = CircuitBreaker::default().pauses(Duration::from_millis(5), Duration::from_millis(20));
    [
        Listener::new(automatic).queues(ORDERED).ack_mode(ack_mode),
        Listener::new(automatic).queues(CONCURRENT).ack_mode(ack_mode).concurrency(8),
        Listener::new(manual).queues(MANUAL).concurrency(4),
    ]
    .map(|listener| listener.retry(RETRY).breaker(breaker))
}

async fn automatic(
    Payload(message): Payload<Numbered>,
    info: DeliveryInfo,
    State(script): State<Arc<Script>>,
) -> Result<(), HandlerError> {
    let role = script.role(message.number);
    misbehave(&message, role, &info)?;
    if role == Role::Slow {
        tokio::time::sleep(SLOW).await;
    }
    tell_handled(message.number, &info);
    Ok(())
}

/// A stale token needs no answer: the broker delivers its message again.
async fn manual(
    Payload(message): Payload<Numbered>,
    info: DeliveryInfo,
    State(script): State<Arc<Script>>,
    ack: Acknowledgment,
) -> Result<(), HandlerError> {
    match script.role(message.number) {
        Role::ForgetsOnce if info.attempt == 1 => drop(ack),
        Role::RequeuesOnce if !info.redelivered => _ = ack.nack(true).await,
        Role::Slow => drop(tokio::spawn(async move {
            tokio::time::sleep(SLOW).await;
            tell_handled(message.number, &info);
            ack.ack().await
        })),
        role => {
            misbehave(&message, role, &info)?;
            tell_handled(message.number, &info);
            let _ = ack.ack().await;
        }
    }
    Ok(())
}

fn misbehave(Numbered { number, filler }: &Numbered, role: Role, info: &DeliveryInfo) -> Result<(), HandlerError> {
    let comes_back_later = || Note::Due { number: *number, at: time_in(BROKER_RETRY_PAUSE) }.tell();
    match (role, info.attempt) {
        _ if filler.len() != role.filler_size() => Err(HandlerError::fatal("the body has changed")),
        (Role::FailsOnce, 1) | (Role::SucceedsLater, ..ATTEMPTS_IN_PROCESS) | (Role::AlwaysFails, _) => {
            Err(HandlerError::retry("scripted"))
        }
        (Role::SucceedsLater, ATTEMPTS_IN_PROCESS) => {
            comes_back_later();
            Err(HandlerError::retry("scripted"))
        }
        (Role::AsksForRetryAfter, 1) => {
            comes_back_later();
            Err(HandlerError::retry_after(BROKER_RETRY_PAUSE, "scripted"))
        }
        (Role::PanicsOnce, 1) => std::panic::panic_any(ScriptedPanic),
        (Role::RequeuesOnce, _) if !info.redelivered => Err(HandlerError::requeue()),
        (Role::Fatal, _) => Err(HandlerError::fatal("scripted")),
        _ => Ok(()),
    }
}

fn tell_handled(number: usize, info: &DeliveryInfo) {
    Note::Handled { number, at: time_in(Duration::ZERO), fresh: info.attempt == 1 && !info.redelivered }.tell();
}
