//! The task by which a template sends its user's due messages on. It sleeps until the user has an exit.

use std::{sync::Arc, time::Duration};

use amqp_core::{BrokerError, Refusal, time::Backoff};
use tokio::sync::watch;

use super::{Ladder, exit::Exit, relay::Relay, upkeep};
use crate::{Event, Events};

/// How long a close gives to the renewal of bindings.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_hours(1);
const BETWEEN_LOOKS_FOR_EXIT: Duration = Duration::from_secs(30);

/// The template's end of the task. Once it is dropped, the task settles what it holds and ends.
pub(crate) struct DelayService {
    stage: watch::Sender<Stage>,
    /// The task has a receiver until it has settled all that it holds.
    closing: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Asleep,
    Wanted,
    /// It has made its first try to consume the exit, or has ended.
    Started,
}

impl DelayService {
    pub(crate) fn spawn(ladder: Arc<Ladder>, events: Events) -> Self {
        let stage = watch::Sender::new(Stage::Asleep);
        let (closing, is_closing) = watch::channel(false);
        tokio::spawn(run(ladder, events, stage.clone(), is_closing));
        Self { stage, closing }
    }

    /// Returns once a message that falls due will be taken from the exit.
    pub(super) async fn start(&self) {
        if *self.stage.borrow() == Stage::Started {
            return;
        }
        reach(&self.stage, Stage::Wanted);
        until(&self.stage, Stage::Started).await;
    }

    /// Takes no more messages from the exit, and waits until those in hand are settled. It stops even if this is
    /// cancelled.
    pub(crate) async fn finish(&self) {
        self.closing.send_replace(true);
        reach(&self.stage, Stage::Started);
        self.closing.closed().await;
    }
}

impl Drop for DelayService {
    fn drop(&mut self) {
        self.closing.send_replace(true);
    }
}

fn reach(stage: &watch::Sender<Stage>, next: Stage) {
    stage.send_if_modified(|stage| {
        let is_further = next > *stage;
        if is_further {
            *stage = next;
        }
        is_further
    });
}

async fn until(stage: &watch::Sender<Stage>, wanted: Stage) {
    drop(stage.subscribe().wait_for(|stage| *stage >= wanted).await);
}

async fn until_closing(closing: &watch::Receiver<bool>) {
    drop(closing.clone().wait_for(|is_closing| *is_closing).await);
}

async fn run(ladder: Arc<Ladder>, events: Events, stage: watch::Sender<Stage>, closing: watch::Receiver<bool>) {
    let has_exit = tokio::select! {
        biased;
        () = until_closing(&closing) => return,
        () = until(&stage, Stage::Wanted) => ladder.has_exit(),
        () = until_exit_is_found(&ladder, events) => true,
    };
    let relay = Arc::new(Relay::new(ladder.clone(), closing.clone()));
    let serve = async {
        if !has_exit {
            reach(&stage, Stage::Started);
            tokio::select! {
                biased;
                () = until_closing(&closing) => return,
                () = until_exit_is_declared(&relay) => ladder.forget(),
            }
        }
        consume_until_closing(&relay, &stage, &closing).await;
    };
    tokio::select! {
        biased;
        () = serve => {}
        never = upkeep::keep_up(&relay) => match never {},
        never = upkeep::keep_bindings(&ladder) => match never {},
    }
    // From now on the broker may have to deliver by these bindings.
    if ladder.connections.consuming().current().is_some() {
        let _ = tokio::time::timeout(RENEWAL_TIMEOUT, ladder.bindings.renew()).await;
    }
}

/// Looks after each connect, since an earlier instance may have left messages in the ladder. Another instance may
/// make the exit later, so it also looks in between, ever more seldom: RabbitMQ logs each miss as an error.
async fn until_exit_is_found(ladder: &Ladder, mut events: Events) {
    let mut first_role = None;
    let mut pause = FIRST_PAUSE_BETWEEN_LOOKS;
    loop {
        let connect = async {
            while let Some(event) = events.recv().await {
                if let Event::Connected { role, .. } = event
                    && *first_role.get_or_insert(role) == role
                {
                    return;
                }
            }
            std::future::pending().await
        };
        if tokio::time::timeout(pause, connect).await.is_err() {
            pause = LONGEST_PAUSE_BETWEEN_LOOKS.min(pause * 2);
        }
        if ladder.finds_exit().await {
            return;
        }
    }
}

/// For a user who may not declare its exit. Once an operator has, its messages wait there.
async fn until_exit_is_declared(relay: &Relay) {
    loop {
        relay.sleep(BETWEEN_LOOKS_FOR_EXIT).await;
        if relay.ladder.finds_exit().await {
            return;
        }
    }
}

async fn consume_until_closing(relay: &Relay, stage: &watch::Sender<Stage>, closing: &watch::Receiver<bool>) {
    let mut backoff = Backoff::default();
    let mut last_refusal = None;
    loop {
        let opened = tokio::select! {
            biased;
            () = until_closing(closing) => return,
            opened = open_exit(relay) => opened,
        };
        reach(stage, Stage::Started);
        let ended = match opened {
            Ok(exit) => {
                backoff = Backoff::default();
                exit.run(closing.clone()).await
            }
            Err(error) => Err(error),
        };
        if let Err(error @ BrokerError::Refused { .. }) = ended
            && last_refusal.replace(error.clone()).as_ref() != Some(&error)
        {
            tracing::warn!(%error, "cannot take due messages from their exit; the broker delivers them meanwhile");
        }
        tokio::select! {
            biased;
            () = until_closing(closing) => return,
            () = backoff.pause() => {}
        }
    }
}

async fn open_exit(relay: &Relay) -> Result<Exit<'_>, BrokerError> {
    match Exit::open(relay).await {
        Err(error) if error.refusal() == Some(Refusal::NoQueue) => {
            relay.ladder.forget();
            relay.ladder.build(0).await.map_err(|error| error.into_broker_error())?;
            Exit::open(relay).await
        }
        opened => opened,
    }
}
