//! Waiting for what has to happen. A wait that runs out names its caller.

use amqp_rabbit::{Events, prelude::*};
use tokio::sync::mpsc;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub(crate) fn soon<F: IntoFuture>(future: F) -> impl Future<Output = F::Output> {
    let caller = std::panic::Location::caller();
    async move { tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("{caller}: still waiting")) }
}

/// For a state that no event announces.
#[track_caller]
pub(crate) fn until(mut condition: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    soon(async move {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    })
}

#[track_caller]
pub(crate) fn until_event(events: &mut Events, is_it: impl Fn(&Event) -> bool) -> impl Future<Output = Event> {
    soon(async move {
        loop {
            match events.recv().await.expect("the app is gone") {
                event if is_it(&event) => return event,
                _ => {}
            }
        }
    })
}

/// The handlers' end of a [`Seen`].
pub(crate) struct Tell<T>(mpsc::UnboundedSender<T>);

impl<T> Clone for Tell<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Tell<T> {
    pub(crate) fn tell(&self, value: T) {
        let _ = self.0.send(value);
    }
}

/// What handlers have told the test.
pub(crate) struct Seen<T>(pub(crate) mpsc::UnboundedReceiver<T>);

pub(crate) fn probe<T>() -> (Tell<T>, Seen<T>) {
    let (tell, seen) = mpsc::unbounded_channel();
    (Tell(tell), Seen(seen))
}

impl<T> Seen<T> {
    /// Also gives the callback that records.
    pub(crate) fn new() -> (impl Fn(T) -> std::future::Ready<()> + Clone + Send + Sync + 'static, Self)
    where
        T: Send + 'static,
    {
        let (tell, seen) = probe();
        let record = move |value| {
            tell.tell(value);
            std::future::ready(())
        };
        (record, seen)
    }

    #[track_caller]
    pub(crate) fn next(&mut self) -> impl Future<Output = T> {
        soon(async { self.0.recv().await.expect("the listener is gone") })
    }

    #[track_caller]
    pub(crate) fn take(&mut self, count: usize) -> impl Future<Output = Vec<T>> {
        soon(async move {
            let mut taken = Vec::new();
            while taken.len() < count {
                taken.push(self.0.recv().await.expect("the listener is gone"));
            }
            taken
        })
    }

    pub(crate) fn so_far(&mut self) -> Vec<T> {
        std::iter::from_fn(|| self.0.try_recv().ok()).collect()
    }
}
