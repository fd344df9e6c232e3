//! Declares as much of the ladder as a delay needs, and remembers what it has seen to exist.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use amqp_core::{
    AdminError, BrokerError, DEFAULT_DELAY_LADDER, Destination, Refusal, Topology, TopologyMode,
    connection::Connections, time::Backoff,
};
use amqp_transport::TopologyCall;
use futures::future::try_join_all;
use tokio::sync::Mutex;

use super::{
    bindings::Bindings,
    first_format,
    layout::{self, Layout},
    timing::{self, Hold},
};

/// How long a queued send waits for its ladder after a reconnect.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);
/// A message with a larger body spends all of its delay in the ladder.
const LARGEST_HELD: usize = 16 << 10;

pub(crate) struct Ladder {
    pub(crate) connections: Connections,
    pub(super) layout: Layout,
    pub(super) bindings: Bindings,
    built: parking_lot::Mutex<Built>,
    /// Held while declaring, so that one send does it for all.
    building: Mutex<()>,
    /// Whether this template holds much of what it can take from the exit.
    pub(super) is_exit_crowded: AtomicBool,
}

/// What was last seen on the broker.
#[derive(Clone, Copy, Default)]
struct Built {
    /// The levels below this, and all that lies below level 0.
    levels: u32,
    /// False if the user may not declare its exit, and nobody else has.
    has_exit: bool,
    /// The epoch of the connections in which that was seen.
    epoch: u64,
    /// The epoch in which the user was refused this ladder, and found one of the first format.
    first_format_epoch: Option<u64>,
}

/// Which ladder a message takes.
pub(super) enum Format {
    Current,
    First,
}

impl Ladder {
    pub(crate) fn new(connections: Connections) -> Self {
        Self {
            layout: Layout { name: connections.config().template.delay_ladder.clone() },
            bindings: Bindings::new(connections.clone()),
            built: parking_lot::Mutex::default(),
            building: Mutex::default(),
            is_exit_crowded: AtomicBool::new(false),
            connections,
        }
    }

    /// Whose exit this template's messages take.
    pub(super) fn user(&self) -> &str {
        self.connections.login_name()
    }

    /// Makes sure of the way of a message that waits `ticks`.
    pub(super) async fn prepare(&self, ticks: u32, destination: &Destination) -> Result<Format, AdminError> {
        if self.build_or_find_first_format(ticks).await? {
            self.bindings.ensure(self.layout.fallback_binding(destination)).await?;
            return Ok(Format::Current);
        }
        first_format::bind_levels(&self.bindings, ticks).await?;
        first_format::bind_destination(&self.bindings, destination).await?;
        Ok(Format::First)
    }

    /// How many ticks of `delay` a message of this size spends in the ladder, if it takes this user's exit.
    pub(super) fn ticks_for(&self, delay: Duration, size: usize) -> u32 {
        // A test that moves the broker's clock would find a held message early.
        let is_clock_steady = self.connections.consuming().current().is_some_and(|it| !it.has_movable_clock());
        let hold = if size > LARGEST_HELD || !is_clock_steady || !self.has_exit() {
            Hold::No
        } else if self.is_exit_crowded.load(Ordering::Relaxed) {
            Hold::AfterOneLevel
        } else {
            Hold::Yes
        };
        timing::ticks_in_ladder(delay, hold)
    }

    /// Returns false if the message has to take a ladder of the first format.
    async fn build_or_find_first_format(&self, ticks: u32) -> Result<bool, AdminError> {
        if self.built.lock().first_format_epoch == Some(self.connections.epoch()) {
            return Ok(false);
        }
        let Err(error) = self.build(ticks.ilog2()).await else { return Ok(true) };
        let may_be_operators = self.layout.name == DEFAULT_DELAY_LADDER && is_forbidden(&error);
        if !may_be_operators || first_format::bind_levels(&self.bindings, ticks).await.is_err() {
            return Err(error);
        }
        tracing::warn!(
            %error,
            "delays use the operator's ladder of an earlier format, which policies can harm. \
             Have `amqp-rabbit delays declare` run for this user"
        );
        self.built.lock().first_format_epoch = Some(self.connections.epoch());
        Ok(false)
    }

    /// Makes sure of the levels up to `top`, for a send that has waited out a reconnect.
    pub(crate) async fn restore(&self, top: u32) -> Result<(), BrokerError> {
        self.connections.publishing().connected().await?;
        let restore = async {
            let mut backoff = Backoff::default();
            loop {
                match self.build(top).await.map_err(AdminError::into_broker_error) {
                    Err(cause) if cause.is_transient() => backoff.pause().await,
                    restored => return restored,
                }
            }
        };
        tokio::time::timeout(RESTORE_TIMEOUT, restore).await.unwrap_or(Err(BrokerError::TimedOut(RESTORE_TIMEOUT)))
    }

    /// Makes sure of the levels up to `top`, and of all below them.
    pub(super) async fn build(&self, top: u32) -> Result<(), AdminError> {
        if self.is_built(top) {
            return Ok(());
        }
        let _building = self.building.lock().await;
        // After a reconnect in between, what was declared may stand on nothing.
        while !self.is_built(top) {
            self.build_once(top).await?;
        }
        Ok(())
    }

    fn is_built(&self, top: u32) -> bool {
        let built = self.built.lock();
        top < built.levels && built.epoch == self.connections.epoch()
    }

    async fn build_once(&self, top: u32) -> Result<(), AdminError> {
        let epoch = self.connections.epoch();
        let mut built = *self.built.lock();
        if built.epoch != epoch && !self.is_whole().await {
            built.levels = 0;
        }
        built.epoch = epoch;
        if built.levels == 0 {
            built.has_exit = self.declare_base().await?;
            // If the ladder was lost, the sends that have waited that out rely on these.
            self.bindings.renew().await;
        }
        while built.levels <= top {
            self.ensure(&self.layout.level_topology(built.levels)).await?;
            built.levels += 1;
            *self.built.lock() = built;
        }
        *self.built.lock() = built;
        Ok(())
    }

    /// Returns whether the user has an exit.
    async fn declare_base(&self) -> Result<bool, AdminError> {
        // It is made only with a new ladder. That it is missing later tells every instance of a policy.
        if !self.connections.has_exchange(&self.layout.exits()).await? {
            self.ensure(&self.layout.unused_topology()).await?;
        }
        self.ensure(&self.layout.base()).await?;
        match self.ensure(&self.layout.copies_topology()).await {
            // It lives on one node, which is down.
            Err(error) if error.refusal() == Some(Refusal::Unavailable) => {}
            declared => declared?,
        }
        self.ensure_parking().await?;
        match self.ensure(&self.layout.exit_topology(self.user())).await {
            Err(error) if is_forbidden(&error) => {
                tracing::warn!(
                    %error,
                    "delayed messages have no exit, so the broker delivers them unchecked. \
                     Have `amqp-rabbit delays declare` run for this user"
                );
                Ok(false)
            }
            declared => declared.map(|()| true),
        }
    }

    pub(super) async fn ensure_parking(&self) -> Result<(), AdminError> {
        match self.ensure(&self.layout.parking_topology()).await {
            // One that an operator has made is used as it is.
            Err(AdminError::Conflict { .. }) => {
                self.connections.bind(&self.layout.direct_binding(&self.layout.parking())).await
            }
            declared => declared,
        }
    }

    async fn ensure(&self, topology: &Topology) -> Result<(), AdminError> {
        self.connections.ensure(topology).await?;
        // The other modes may only have looked, and nobody can look for a binding.
        if self.connections.config().topology_mode != TopologyMode::Declare {
            for binding in topology.bindings() {
                self.connections.bind(binding).await?;
            }
        }
        Ok(())
    }

    /// Whether every queue that was declared is still there. It takes one round trip, after opening a channel.
    async fn is_whole(&self) -> bool {
        let Built { levels, has_exit, .. } = *self.built.lock();
        if levels == 0 {
            return false;
        }
        let mut queues: Vec<_> = (0..levels).map(|number| self.layout.level(number)).collect();
        if has_exit {
            queues.push(self.layout.exit(self.user()));
        }
        let look = async {
            let connection = self.connections.consuming().current().ok_or(BrokerError::Closed)?;
            let channel = connection.channel().await?;
            // It is last, since a refusal ends the calls behind it.
            queues.push(self.layout.copies());
            try_join_all(queues.iter().map(|queue| channel.count_queue(queue))).await
        };
        match look.await {
            Ok(_) => true,
            Err(error) => error.refusal() == Some(Refusal::Unavailable),
        }
    }

    /// Binds each level again, which shows whether its exchange is still there.
    pub(super) async fn renew_entrances(&self) {
        for number in 0..self.levels() {
            let entrance = layout::entrance(&self.layout.level(number), number);
            if let Err(AdminError::NotFound { .. }) = self.connections.bind(&entrance).await {
                return self.repair_from_scratch().await;
            }
        }
    }

    /// Declares again the queues that someone has deleted.
    pub(super) async fn repair(&self) {
        if !self.is_whole().await {
            self.repair_from_scratch().await;
        }
    }

    async fn repair_from_scratch(&self) {
        let Some(top) = self.levels().checked_sub(1) else { return };
        self.forget();
        if let Err(error) = self.build(top).await {
            tracing::warn!(%error, "a part of the delay ladder is missing, and cannot be declared again");
        }
    }

    /// Has all declared again when it is next needed.
    pub(super) fn forget(&self) {
        let mut built = self.built.lock();
        built.levels = 0;
        built.first_format_epoch = None;
    }

    /// How many levels this template has declared.
    pub(super) fn levels(&self) -> u32 {
        self.built.lock().levels
    }

    pub(super) fn has_exit(&self) -> bool {
        self.built.lock().has_exit
    }

    /// Whether the user's exit exists. It opens no connection, so that a template with no delays needs only one.
    pub(super) async fn finds_exit(&self) -> bool {
        let connections = &self.connections;
        let Some(connection) = connections.consuming().current().or_else(|| connections.publishing().current()) else {
            return false;
        };
        let exit = self.layout.exit(self.user());
        connection.topology_channel().call(TopologyCall::CountQueue(&exit)).await.is_ok()
    }
}

fn is_forbidden(error: &AdminError) -> bool {
    error.refusal() == Some(Refusal::AccessRefused)
}
