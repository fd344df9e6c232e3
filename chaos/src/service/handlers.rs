//! Handlers that fail, panic and dawdle as the script says.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use amqp_rabbit::prelude::*;

use crate::{
    protocol::{Note, time_in},
    script::{CONCURRENT, MANUAL, NumberOnly, Numbered, ORDERED, REPLIES, Role, Script, id_of},
};

const ATTEMPTS_IN_PROCESS: u32 = 3;
const BROKER_RETRY_PAUSE: Duration = Duration::from_millis(70);
const RETRY: RetryPolicy = RetryPolicy::attempts(ATTEMPTS_IN_PROCESS)
    .backoff(Duration::from_millis(1), 4.0, Duration::from_millis(4))
    .then_later(2, BROKER_RETRY_PAUSE);
const SLOW: Duration = Duration::from_millis(2);

/// The header of a copy that has replaced a message in its quorum queue.
const RENEWALS: &str = "amqp-rabbit-renewals";

static WORKING: AtomicUsize = AtomicUsize::new(0);

pub(super) struct ScriptedPanic;

pub(super) fn listeners(script: &Script) -> [Listener; 4] {
    let ack_mode = if script.ack_none { AckMode::None } else { AckMode::Auto };
    let breaker = CircuitBreaker::default().pauses(Duration::from_millis(5), Duration::from_millis(20));
    [
        Listener::new(automatic).queues(ORDERED).ack_mode(ack_mode),
        Listener::new(automatic).queues(CONCURRENT).ack_mode(ack_mode).concurrency(concurrency(CONCURRENT)),
        Listener::new(manual).queues(MANUAL).concurrency(concurrency(MANUAL)),
        Listener::new(on_reply).queues(REPLIES),
    ]
    .map(|listener| listener.retry(RETRY).breaker(breaker))
}

fn concurrency(queue: &str) -> u16 {
    match queue {
        CONCURRENT => 8,
        MANUAL => 4,
        _ => 1,
    }
}

/// How many handlers are in the middle of their work.
pub(super) fn working() -> usize {
    WORKING.load(Ordering::Relaxed)
}

async fn work(script: &Script, queue: &str) {
    if !script.pace.is_zero() {
        WORKING.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(script.pace * concurrency(queue).into()).await;
        WORKING.fetch_sub(1, Ordering::Relaxed);
    }
}

async fn automatic(
    Payload(message): Payload<Numbered>,
    info: DeliveryInfo,
    properties: MessageProperties,
    State(script): State<Arc<Script>>,
) -> Result<Option<NumberOnly>, HandlerError> {
    let role = script.role(message.number);
    work(&script, &info.queue).await;
    misbehave(&message, role, &info, &properties)?;
    if role == Role::Slow {
        tokio::time::sleep(SLOW).await;
    }
    tell_handled(message.number, &info, &properties);
    Ok((role == Role::Request).then_some(NumberOnly { number: message.number }))
}

/// A stale token needs no answer: the broker delivers its message again.
async fn manual(
    Payload(message): Payload<Numbered>,
    info: DeliveryInfo,
    properties: MessageProperties,
    State(script): State<Arc<Script>>,
    ack: Acknowledgment,
) -> Result<(), HandlerError> {
    work(&script, &info.queue).await;
    match script.role(message.number) {
        Role::ForgetsOnce if info.attempt == 1 => drop(ack),
        Role::RequeuesOnce if !has_come_back(&info, &properties) => _ = ack.nack(true).await,
        Role::Slow => drop(tokio::spawn(async move {
            tokio::time::sleep(SLOW).await;
            tell_handled(message.number, &info, &properties);
            ack.ack().await
        })),
        role => {
            misbehave(&message, role, &info, &properties)?;
            tell_handled(message.number, &info, &properties);
            let _ = ack.ack().await;
        }
    }
    Ok(())
}

async fn on_reply(Payload(NumberOnly { number }): Payload<NumberOnly>, properties: MessageProperties) {
    Note::Replied { number, id: properties.message_id }.tell();
}

fn misbehave(
    Numbered { number, filler }: &Numbered,
    role: Role,
    info: &DeliveryInfo,
    properties: &MessageProperties,
) -> Result<(), HandlerError> {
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
        (Role::RequeuesOnce, _) if !has_come_back(info, properties) => Err(HandlerError::requeue()),
        (Role::Fatal, _) => Err(HandlerError::fatal("scripted")),
        _ => Ok(()),
    }
}

fn has_come_back(info: &DeliveryInfo, properties: &MessageProperties) -> bool {
    info.redelivered || properties.headers.contains_key(RENEWALS)
}

fn tell_handled(number: usize, info: &DeliveryInfo, properties: &MessageProperties) {
    let note = Note::Handled {
        number,
        at: time_in(Duration::ZERO),
        fresh: info.attempt == 1 && !has_come_back(info, properties),
        has_its_id: properties.message_id == Some(id_of(number)),
        is_renewed: properties.headers.contains_key(RENEWALS),
    };
    note.tell();
}
