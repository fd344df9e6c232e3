//! The ways a contender is driven.

use crate::{Contender, Run, Sender, Task, WINDOW};
use anyhow::Result;
use futures::{StreamExt, stream};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

const PACE: Duration = Duration::from_millis(1);

pub(crate) async fn perform<C: Contender>(run: Arc<Run>) -> Result<()> {
    match run.job.task {
        Task::Listen => C::listen(run).await,
        Task::Rpc | Task::ConfirmedRpc => C::rpc(run).await,
        Task::Latency => {
            let listener = tokio::spawn(C::listen(run.clone()));
            let sender = Arc::new(C::sender(&run.job).await?);
            at_a_fixed_rate(&sender, &run).await?;
            listener.await??;
            sender.close().await
        }
        task @ (Task::Pipelined | Task::Callers | Task::Awaited) => {
            let sender = Arc::new(C::sender(&run.job).await?);
            for ids in run.phases() {
                match task {
                    Task::Pipelined => sender.pipeline(&run, ids).await?,
                    Task::Callers => from_callers(WINDOW, &sender, &run, ids).await?,
                    _ => from_callers(1, &sender, &run, ids).await?,
                }
            }
            sender.close().await
        }
    }
}

pub(crate) async fn poll_together(sender: &(impl Sender + ?Sized), run: &Run, ids: Range<u64>) -> Result<()> {
    let sends = ids.map(|id| async move { sender.send(run.order(id)).await.map(|()| id) });
    let mut confirmed = stream::iter(sends).buffer_unordered(WINDOW);
    while let Some(id) = confirmed.next().await {
        run.record(id?);
    }
    Ok(())
}

async fn from_callers(callers: usize, sender: &Arc<impl Sender>, run: &Arc<Run>, ids: Range<u64>) -> Result<()> {
    let mut tasks = JoinSet::new();
    for first in ids.clone().take(callers) {
        let (sender, run) = (sender.clone(), run.clone());
        tasks.spawn(async move {
            for id in (first..ids.end).step_by(callers) {
                sender.send(run.order(id)).await?;
                run.record(id);
            }
            Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect()
}

/// No send waits for an earlier confirm: a stall would otherwise hide the latency of the sends it held up.
async fn at_a_fixed_rate(sender: &Arc<impl Sender>, run: &Run) -> Result<()> {
    let mut ticks = tokio::time::interval(PACE);
    let mut sends = JoinSet::new();
    for id in run.ids() {
        ticks.tick().await;
        let (sender, order) = (sender.clone(), run.order(id));
        sends.spawn(async move { sender.send(order).await });
    }
    sends.join_all().await.into_iter().collect()
}
