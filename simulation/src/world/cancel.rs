//! Drops a future at a chosen point.

use std::{future::poll_fn, pin::pin, task::Poll};

use crate::scenario::Cancel;

/// `None` if `work` was dropped before its end.
pub(super) async fn cancellable<T>(cancel: Option<Cancel>, work: impl Future<Output = T>) -> Option<T> {
    if let Some(Cancel::After(wait)) = cancel {
        return tokio::time::timeout(wait, work).await.ok();
    }
    let mut work = pin!(work);
    let mut polls = 0;
    poll_fn(|cx| {
        polls += 1;
        if matches!(cancel, Some(Cancel::BeforePoll(poll)) if poll == polls) {
            return Poll::Ready(None);
        }
        match work.as_mut().poll(cx) {
            Poll::Pending if matches!(cancel, Some(Cancel::AfterPoll(poll)) if poll == polls) => Poll::Ready(None),
            polled => polled.map(Some),
        }
    })
    .await
}
