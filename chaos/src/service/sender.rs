//! Sends each message once, in order, and tells its outcome.

use std::time::Instant;

use amqp_rabbit::{SendBuilder, prelude::*};
use tokio::sync::watch;

use crate::{
    protocol::{Note, Outcome, time_in},
    script::{EXCHANGE, NumberOnly, Numbered, REPLIES, Role, Script, id_of, queue_of},
};

const HURRIED_DEADLINE: Duration = Duration::from_millis(50);

/// Returns when no more messages will be released.
pub(super) async fn send(script: &Script, template: RabbitTemplate, mut released: watch::Receiver<usize>) {
    for number in 0.. {
        if released.wait_for(|released| number < *released).await.is_err() {
            return;
        }
        let started = Instant::now();
        let pending = compose(&template, number, script.role(number)).message_id(id_of(number)).enqueue().await;
        tokio::spawn(async move {
            let outcome = classify(pending.await);
            Note::Sent { number, outcome, took_ms: started.elapsed().as_millis() as u64 }.tell();
        });
    }
}

fn compose(template: &RabbitTemplate, number: usize, role: Role) -> SendBuilder {
    let (key, body) = (queue_of(number), Numbered { number, filler: "x".repeat(role.filler_size()) });
    let to = |exchange, key| template.convert_and_send(exchange, key, &body);
    match role {
        Role::Unroutable => to(EXCHANGE, "unbound"),
        Role::ToMissingExchange => to("chaos.missing", key),
        Role::Undecodable => template.convert_and_send(EXCHANGE, key, &NumberOnly { number }),
        Role::Request => to(EXCHANGE, key).post_process(|message| message.properties.reply_to = Some(REPLIES.into())),
        Role::Hurried => to(EXCHANGE, key).timeout(HURRIED_DEADLINE),
        Role::Delayed(delay) => {
            Note::Due { number, at: time_in(delay) }.tell();
            to(EXCHANGE, key).delay(delay)
        }
        _ => to(EXCHANGE, key),
    }
}

fn classify(result: Result<(), SendError>) -> Outcome {
    match result {
        Ok(()) => Outcome::Confirmed,
        Err(SendError::OutcomeUnknown { .. }) => Outcome::Unknown,
        Err(SendError::Nacked { .. }) => Outcome::Nacked,
        Err(SendError::NotSent { .. }) => Outcome::NotSent,
        Err(SendError::Unroutable(_) | SendError::Refused { code: 404, .. }) => Outcome::NoRoute,
        Err(other) => {
            Note::Surprise(other.to_string()).tell();
            Outcome::NotSent
        }
    }
}
