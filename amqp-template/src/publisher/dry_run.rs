//! Asks the broker whether it would accept some publishes, without sending them.
//!
//! RabbitMQ checks a publish as it arrives, even in a transaction, and queues it only at the commit. So samples are
//! published in a transaction that is never committed. Any number of them share one round trip, and a refusal closes
//! a channel that carries no real send.

use amqp_core::{BrokerError, connection::Connections};
use amqp_transport::Connection;
use futures::{
    FutureExt,
    future::{self, join_all, try_join},
};

use super::samples::Sample;

/// A sample, and the broker's answer to it or why none came.
pub(super) type Verdict = (Sample, Result<(), BrokerError>);

/// Whether this is the broker's last word on a publish.
pub(super) fn is_refusal(cause: &BrokerError) -> bool {
    matches!(cause.code(), Some(403 | 404 | 406)) && !cause.is_transient()
}

/// After any failure but a refusal, the remaining samples get no verdict.
pub(super) async fn run(connections: Connections, mut samples: Vec<Sample>, max_channels: usize) -> Vec<Verdict> {
    let Ok(connection) = connections.publishing().connected().await else { return Vec::new() };
    let mut verdicts = Vec::new();
    let mut channels = 1;
    while !samples.is_empty() {
        connection.until_unblocked().await;
        let shares: Vec<_> = samples.chunks(samples.len().div_ceil(channels)).collect();
        let answers = join_all(shares.iter().map(|share| ask(&connection, share))).await;
        let has_failed = answers.iter().flatten().any(|answer| answer.as_ref().is_err_and(|cause| !is_refusal(cause)));

        let mut unanswered = Vec::new();
        for (share, answers) in shares.into_iter().zip(answers) {
            unanswered.extend_from_slice(&share[answers.len()..]);
            verdicts.extend(share.iter().cloned().zip(answers));
        }
        if has_failed {
            break;
        }
        // A channel finds one refusal at most, so many refusals are looked for side by side.
        samples = unanswered;
        channels = max_channels.min(channels * 2);
    }
    verdicts
}

/// Tries `samples` on one channel. The answers are in their order, and end with the first error.
async fn ask(connection: &Connection, samples: &[Sample]) -> Vec<Result<(), BrokerError>> {
    let channel = match connection.channel().await {
        Ok(channel) => channel,
        Err(cause) => return vec![Err(cause)],
    };
    let mut answers = Vec::new();
    let publish_all = async {
        let mut round_trips = Vec::new();
        for sample in samples {
            if let Err(cause) = channel.publish(&sample.publication).await {
                round_trips.push(future::ready(Err(cause)).boxed());
                break;
            }
            // The first poll writes the call, so that each stands right behind its sample.
            let mut round_trip = channel.round_trip().boxed();
            if let Some(answer) = (&mut round_trip).now_or_never() {
                round_trip = future::ready(answer).boxed();
            }
            round_trips.push(round_trip);
        }
        for round_trip in round_trips {
            round_trip.await?;
            answers.push(Ok(()));
        }
        Ok(())
    };
    // The join polls its first future first, so the transaction has begun before the broker reads a sample.
    if let Err(cause) = try_join(channel.begin_transactions(), publish_all).await {
        answers.truncate(samples.len() - 1);
        answers.push(Err(cause));
    }
    answers
}
