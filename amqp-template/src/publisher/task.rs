//! The task that runs the [`Engine`]: it brings in sends, the broker's words and the time, and does what is asked.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use amqp_core::{BrokerError, connection::Connections};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::mpsc,
    time::{Instant, Sleep},
};

use super::{
    Entry,
    channels::{OpenChannel, OpenChannels, Writing},
    engine::{Answer, Engine, Request},
};
use crate::{delay::Ladder, rpc::Replies};

/// Each unproven send needs a channel with nothing pending, and slow confirms or replies keep channels busy.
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
    inbox: Option<mpsc::UnboundedReceiver<Box<Entry>>>,
    engine: Engine,
    channels: OpenChannels,
    request: Option<BoxFuture<'static, Done>>,
    timer: Pin<Box<Sleep>>,
    /// Set while the sends that are queued wait for the next ones, to share a write with them.
    is_gathering: bool,
}

impl Task {
    pub(super) fn new(
        connections: Connections,
        ladder: Arc<Ladder>,
        inbox: mpsc::UnboundedReceiver<Box<Entry>>,
        replies: Option<Arc<Replies>>,
    ) -> Self {
        let config = connections.config();
        // A quarter of a low `channel_max` is left to requests and transactions.
        let allowed = config.connection.channel_max.map_or(usize::MAX, |max| (usize::from(max) * 3).div_ceil(4));
        Self {
            engine: Engine::new(config.template.retry, allowed.min(MAX_CHANNELS)),
            connections,
            ladder,
            replies,
            inbox: Some(inbox),
            channels: OpenChannels::default(),
            request: None,
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
            is_gathering: false,
        }
    }

    /// Returns how many sends had come. Only if that is none is the task woken for the next.
    fn take_inbox(&mut self, cx: &mut Context<'_>) -> usize {
        let Some(inbox) = &mut self.inbox else { return 0 };
        let mut entries = Vec::new();
        let Poll::Ready(count) = inbox.poll_recv_many(cx, &mut entries, usize::MAX) else { return 0 };
        if count == 0 {
            self.inbox = None;
        }
        entries.into_iter().for_each(|entry| self.engine.submit(entry));
        count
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

    fn advance(&mut self, cx: &Context<'_>, now: Instant) {
        self.engine.on_epoch(self.connections.epoch());
        self.channels.retire_replaced(self.connections.publishing(), &mut self.engine);
        if let Some(request) = self.engine.advance(&mut Writing { open: &mut self.channels, cx }, now) {
            self.request = Some(self.start(request));
        }
    }

    fn start(&self, request: Request) -> BoxFuture<'static, Done> {
        let connections = self.connections.clone();
        match request {
            Request::OpenChannel => OpenChannel::open(connections, self.replies.clone()).map(Done::Opened).boxed(),
            Request::RoundTrip(id) => {
                self.channels.round_trip(id).map(move |result| Done::Other(Answer::RoundTrip(id, result))).boxed()
            }
            Request::RestoreLadder(level) => restore_ladder(self.ladder.clone(), connections, level).boxed(),
        }
    }

    /// Returns whether the request has ended.
    fn poll_request(&mut self, cx: &mut Context<'_>, now: Instant) -> bool {
        let Some(Poll::Ready(done)) = self.request.as_mut().map(|request| request.poll_unpin(cx)) else { return false };
        self.request = None;
        let answer = match done {
            Done::Opened(opened) => Answer::Opened(opened.map(|channel| self.channels.add(channel))),
            Done::Other(answer) => answer,
        };
        self.engine.on_answer(answer, now);
        true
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

async fn restore_ladder(ladder: Arc<Ladder>, connections: Connections, level: u32) -> Done {
    Done::Other(match ladder.restore(&connections, level).await {
        Err(cause) if cause.is_transient() && connections.publishing().obstacle().is_some() => Answer::Interrupted,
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
            task.advance(cx, now);
            if !task.is_gathering {
                task.channels.flush();
            }
            // A request that fails with its channel is followed by the news of that channel, before anything is written.
            let has_answer = task.poll_request(cx, now);
            let has_news = task.channels.poll_news(cx, &mut task.engine, now);
            let mut has_changed = has_answer || has_news;
            // Confirms come before the timer, so that a send which was confirmed during a stall is not called late.
            if !has_changed {
                has_changed = task.poll_timer(cx);
            }
            for (entry, outcome) in task.engine.take_finished() {
                entry.finish(outcome, now);
            }
            if !has_changed {
                break;
            }
        }
        if task.inbox.is_none() && task.engine.is_done() { Poll::Ready(()) } else { Poll::Pending }
    }
}
