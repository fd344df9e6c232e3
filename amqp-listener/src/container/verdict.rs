//! What follows from one attempt at one message.

use std::{ops::RangeInclusive, slice, sync::Arc, time::Duration};

use amqp_core::Message;
use amqp_template::RemoteError;
use amqp_transport::Settlement;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tracing::Instrument;

use super::{Container, Phase, retries::Slot};
use crate::{Disposition, HandlerError, delivery::Job};

/// How long a stopping listener waits for an `Acknowledgment` that has outlived its handler.
const TOKEN_GRACE: Duration = Duration::from_secs(2);

pub(super) enum Conclusion {
    Succeeded,
    /// It failed every attempt that it gets in this process, which counts toward the circuit breaker.
    Exhausted,
    Neutral,
    /// It is to be tried again in this process, after a pause.
    Again(Box<Job>, Duration),
}

impl Container {
    pub(super) async fn conclude(
        self: &Arc<Self>,
        job: Job,
        result: Result<Option<Box<Message>>, HandlerError>,
    ) -> Conclusion {
        let Some(mut token) = job.token.lock().take() else {
            return match result {
                Ok(reply) => self.succeed(job, reply).await,
                Err(error) => self.fail(job, error).await,
            };
        };
        if result.is_err() {
            token.close();
        }
        match (token.try_recv(), result) {
            (Ok(()), Ok(reply)) => self.after_settling(job, reply).await,
            (Ok(()), Err(error)) => {
                tracing::warn!(listener = self.plan.id, %error, "the handler failed after settling its message, which is final");
                Conclusion::Neutral
            }
            (Err(_), Err(error)) => self.fail(job, error).await,
            (Err(TryRecvError::Closed), Ok(_)) => self.fail(job, token_dropped()).await,
            (Err(TryRecvError::Empty), Ok(reply)) => {
                tokio::spawn(self.clone().await_token(job, token, reply).in_current_span());
                Conclusion::Neutral
            }
        }
    }

    async fn succeed(self: &Arc<Self>, job: Job, reply: Option<Box<Message>>) -> Conclusion {
        match reply {
            Some(reply) => Box::pin(self.reply(job, *reply, true)).await,
            None => self.ack(&job),
        }
        Conclusion::Succeeded
    }

    async fn after_settling(self: &Arc<Self>, job: Job, reply: Option<Box<Message>>) -> Conclusion {
        if let Some(reply) = reply {
            Box::pin(self.reply(job, *reply, false)).await;
        }
        Conclusion::Succeeded
    }

    /// Follows a token that has outlived its handler. The message no longer holds a concurrency slot.
    async fn await_token(self: Arc<Self>, job: Job, mut token: oneshot::Receiver<()>, reply: Option<Box<Message>>) {
        let stopped = async {
            self.phase_when(|phase| phase == Phase::Stopped).await;
            tokio::time::sleep(TOKEN_GRACE).await;
        };
        job.receipt.inbox().count_tokens(1);
        let used = tokio::select! {
            biased;
            used = &mut token => used.is_ok(),
            () = job.receipt.died() => return self.note_late_end(&job, job.receipt.has_late_ack()),
            () = stopped => {
                token.close();
                if token.try_recv().is_err() {
                    return job.receipt.settle(Settlement::HandBack);
                }
                true
            }
        };
        job.receipt.inbox().count_tokens(-1);
        let conclusion =
            if used { self.after_settling(job, reply).await } else { self.fail(job, token_dropped()).await };
        match conclusion {
            Conclusion::Again(job, pause) if self.wait_to_retry(slice::from_ref(&job), pause, Slot::Released).await => {
                self.enqueue(vec![*job]);
            }
            Conclusion::Exhausted => self.count_exhaustion(),
            Conclusion::Succeeded if self.backlog.lock().breaker.succeeded() => self.breaker_closed(),
            _ => {}
        }
    }

    /// Boxed, since a future is as large as its largest branch, and messages that succeed would carry this one's size.
    fn fail(self: &Arc<Self>, job: Job, error: HandlerError) -> impl Future<Output = Conclusion> {
        Box::pin(self.retry_or_give_up(job, error))
    }

    async fn retry_or_give_up(self: &Arc<Self>, mut job: Job, error: HandlerError) -> Conclusion {
        let (plan, attempt, disposition) = (&self.plan, job.info.attempt, error.disposition());
        if !job.receipt.is_live() {
            self.note_late_end(&job, job.receipt.has_late_ack());
            tracing::debug!(listener = plan.id, %error, "a handler failed after its channel was lost; the broker redelivers");
            return Conclusion::Neutral;
        }
        let later_wait = attempt.checked_sub(plan.retry.attempts).and_then(|done| plan.retry.later_wait(done + 1));
        let has_attempts = !plan.acks_first && (attempt < plan.retry.attempts || later_wait.is_some());
        match disposition {
            Disposition::Busy(wait) => return self.postpone(job, error, wait).await,
            Disposition::Discard => job.receipt.settle(Settlement::Ack),
            Disposition::Requeue if !plan.acks_first => job.receipt.settle(Settlement::Requeue),
            Disposition::Retry if has_attempts && attempt < plan.retry.attempts => {
                let pause = plan.retry.pauses().nth(attempt as usize - 1).unwrap_or(plan.retry.max_interval);
                tracing::info!(listener = plan.id, attempt, %error, ?pause, "the handler failed; trying again");
                self.meters.retried_in_process.increment(1);
                job.info.attempt += 1;
                job.forget_passing_defect();
                return Conclusion::Again(Box::new(job), pause);
            }
            Disposition::Retry if has_attempts && let Some(wait) = later_wait => {
                self.retry_later(job, error, pick_at_random(wait)).await;
                return Conclusion::Exhausted;
            }
            Disposition::RetryAfter(delay) if has_attempts => self.retry_later(job, error, delay).await,
            _ => {
                self.give_up(job, error).await;
                if disposition == Disposition::Retry && !plan.acks_first {
                    return Conclusion::Exhausted;
                }
            }
        }
        Conclusion::Neutral
    }

    async fn give_up(self: &Arc<Self>, job: Job, mut error: HandlerError) {
        if job.caller().is_some() && (self.plan.reply_errors || error.reply.is_some()) {
            let reply = RemoteError::to_reply(&error.to_string(), error.reply.take().map(|detail| *detail));
            self.reply(job, reply, true).await;
        } else if self.plan.acks_first {
            tracing::warn!(listener = self.plan.id, %error, "the handler failed; with ack mode none, the message is lost");
        } else {
            self.recover(job, &error).await;
        }
    }
}

fn pick_at_random(wait: RangeInclusive<Duration>) -> Duration {
    let (shortest, longest) = wait.into_inner();
    shortest + (longest - shortest).mul_f64(fastrand::f64())
}

fn token_dropped() -> HandlerError {
    HandlerError::retry("the handler dropped its Acknowledgment without using it")
}
