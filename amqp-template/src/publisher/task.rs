//! The task that runs the [`Engine`]: it brings in sends, the broker's words and the time, and does what is asked.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use amqp_core::{BrokerError, RetryPolicy, connection::Connections};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep},
};

use super::{
    Command,
    channels::{OpenChannel, OpenChannels, Writing},
    dry_run,
    engine::{Answer, Engine, Request},
    markers::Markers,
};
use crate::{delay::Ladder, error::Failure, rpc::Replies};

/// An unproven send that goes alone needs a channel with nothing pending, and slow confirms or replies keep channels busy.
const MAX_CHANNELS: usize = 64;

/// How a [`Request`] ended.
enum Done {
    Opened(Result<OpenChannel, BrokerError>),
    Other(Answer),
}

pub(super) struct Task {
    connections: Connections,
    ladder: Arc<Ladder>,
    replies: Option<Arc<Replies>>,
    /// `None` once every sender is gone.
    inbox: Option<mpsc::UnboundedReceiver<Command>>,
    is_refusing: bool,
    markers: Markers,
    engine: Engine,
    channels: OpenChannels,
    requests: FuturesUnordered<BoxFuture<'static, Done>>,
    timer: Pin<Box<Sleep>>,
    /// Set while the sends that are queued wait for the next ones, to share a write with them.
    is_gathering: bool,
}

impl Task {
    pub(super) fn new(
        ladder: Arc<Ladder>,
        inbox: mpsc::UnboundedReceiver<Command>,
        replies: Option<Arc<Replies>>,
        retry: Option<RetryPolicy>,
    ) -> Self {
        let connections = ladder.connections.clone();
        let config = connections.config();
        // A quarter of a low `channel_max` is left to requests and transactions.
        let allowed = config.connection.channel_max.map_or(usize::MAX, |max| (usize::from(max) * 3).div_ceil(4));
        Self {
            engine: Engine::new(retry, allowed.min(MAX_CHANNELS)),
            connections,
            ladder,
            replies,
            inbox: Some(inbox),
            channels: OpenChannels::default(),
            is_refusing: false,
            markers: Markers::default(),
            requests: FuturesUnordered::new(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
            is_gathering: false,
        }
    }

    /// Returns how many commands had come. Only if that is none is the task woken for the next.
    fn take_inbox(&mut self, cx: &mut Context<'_>) -> usize {
        let Some(inbox) = &mut self.inbox else { return 0 };
        let mut commands = Vec::new();
        let Poll::Ready(count) = inbox.poll_recv_many(cx, &mut commands, usize::MAX) else { return 0 };
        if count == 0 {
            self.inbox = None;
        }
        commands.into_iter().for_each(|command| self.obey(command));
        count
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Send(entry) if self.is_refusing => {
                entry.finish(Err(Failure::Stopped(BrokerError::Closed)), Instant::now());
            }
            Command::Send(mut entry) => {
                entry.number = self.markers.on_send();
                self.engine.submit(entry);
            }
            Command::Flush(caller) => self.markers.add_flush(caller),
            Command::UntilWritten(caller) => self.markers.add_write(caller),
            Command::ExpectClose(deadline) => self.engine.expect_close(deadline, Instant::now()),
            Command::RefuseNewSends => self.is_refusing = true,
        }
    }

    /// A lone send is written at once. In a flood a write costs more than a send, so the task first lets the callers
    /// run once more, to add theirs.
    fn gather(&mut self, cx: &mut Context<'_>) {
        let was_busy = self.engine.has_unconfirmed();
        let arrived = self.take_inbox(cx);
        let is_flood = arrived > 1 || (arrived > 0 && was_busy);
        let has_waited = std::mem::take(&mut self.is_gathering);
        if is_flood && !has_waited {
            self.is_gathering = true;
            cx.waker().wake_by_ref();
        } else if arrived > 0 {
            while self.take_inbox(cx) > 0 {}
        }
    }

    /// Returns whether the engine has made a request, and so may have more to write.
    fn advance(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        self.engine.on_epoch(self.connections.epoch());
        self.channels.retire_replaced(self.connections.publishing(), &mut self.engine);
        let Some(request) = self.engine.advance(&mut Writing { open: &mut self.channels, cx }, now) else {
            return false;
        };
        // The first poll writes a round trip's call, which has to stand right here among the publishes.
        let mut request = self.start(request);
        match request.poll_unpin(cx) {
            Poll::Ready(done) => self.on_done(done, now),
            Poll::Pending => self.requests.push(request),
        }
        true
    }

    fn start(&self, request: Request) -> BoxFuture<'static, Done> {
        let connections = self.connections.clone();
        match request {
            Request::OpenChannel => OpenChannel::open(connections, self.replies.clone()).map(Done::Opened).boxed(),
            Request::RoundTrip(checkpoint) => {
                let round_trip = self.channels.round_trip(checkpoint.channel);
                round_trip.map(move |result| Done::Other(Answer::RoundTrip(checkpoint, result))).boxed()
            }
            Request::DryRun { samples, max_channels } => {
                dry_run::run(connections, samples, max_channels).map(Answer::DryRun).map(Done::Other).boxed()
            }
            Request::RestoreLadder(level) => restore_ladder(self.ladder.clone(), level).boxed(),
        }
    }

    /// Returns whether any request has ended.
    fn poll_requests(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let mut has_answer = false;
        while !self.requests.is_empty()
            && let Poll::Ready(Some(done)) = self.requests.poll_next_unpin(cx)
        {
            self.on_done(done, now);
            has_answer = true;
        }
        has_answer
    }

    fn on_done(&mut self, done: Done, now: Instant) {
        let answer = match done {
            Done::Opened(opened) => Answer::Opened(opened.map(|channel| self.channels.add(channel))),
            Done::Other(answer) => answer,
        };
        self.engine.on_answer(answer, now);
    }

    /// Returns whether the engine's time has come.
    fn poll_timer(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(time) = self.engine.next_time() else { return false };
        if self.timer.deadline() != time {
            self.timer.as_mut().reset(time);
        }
        if self.timer.poll_unpin(cx).is_pending() {
            return false;
        }
        self.engine.on_time(Instant::now(), self.connections.publishing().obstacle().as_ref());
        true
    }
}

async fn restore_ladder(ladder: Arc<Ladder>, level: u32) -> Done {
    Done::Other(match ladder.restore(level).await {
        Err(cause) if cause.is_transient() && ladder.connections.publishing().obstacle().is_some() => {
            Answer::LadderInterrupted
        }
        restored => Answer::Ladder(level, restored),
    })
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let task = &mut *self;
        task.gather(cx);
        loop {
            let now = Instant::now();
            let has_asked = task.advance(cx, now);
            if !task.is_gathering {
                task.channels.flush();
            }
            // A request that fails with its channel is followed by the news of that channel, before anything is written.
            let has_answer = task.poll_requests(cx, now);
            let has_news = task.channels.poll_news(cx, &mut task.engine, now);
            let mut has_changed = has_asked || has_answer || has_news;
            // Confirms come before the timer, so that a send which was confirmed during a stall is not called late.
            if !has_changed {
                has_changed = task.poll_timer(cx);
            }
            for (entry, outcome) in task.engine.take_finished() {
                let number = entry.number;
                entry.finish(outcome, now);
                task.markers.on_outcome(number);
            }
            if !has_changed {
                break;
            }
        }
        task.markers.on_written(task.engine.next_number(), task.engine.capacity());
        if task.inbox.is_none() && task.engine.is_done() { Poll::Ready(()) } else { Poll::Pending }
    }
}
