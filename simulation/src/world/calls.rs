//! The public calls that are not sends.

use std::time::Duration;

use amqp_rabbit::{DeadLetter, ListenerState, RequestError, StartError};
use futures::TryFutureExt;
use tokio::time::{sleep, timeout};

use super::{World, handlers::price_of, instance::Instance, setup::PRICES};
use crate::{
    Check,
    scenario::{Behaviour, Cancel, ClientCall, Id, ListenerCall},
};

impl World {
    /// Does nothing if the instance is down, or the call makes no sense for the listener.
    pub(super) async fn call_listener(
        &self,
        instance: usize,
        queue: usize,
        call: ListenerCall,
        cancel: Option<Cancel>,
    ) {
        let Some((process, app)) = self.instances[instance].app() else { return };
        let queue = &self.scenario.queues[queue];
        let name = format!("{call:?} of {}", queue.name);
        let Some(listener) = app.listener(queue.name) else {
            if call == ListenerCall::Add {
                self.call(&process, name, cancel, app.add_listener(self.listener(queue)).map_ok(drop)).await;
            }
            return;
        };
        match call {
            ListenerCall::Start => _ = self.call(&process, name, cancel, listener.start()).await,
            ListenerCall::Resume => _ = self.call(&process, name, cancel, listener.resume()).await,
            ListenerCall::Pause => _ = self.call(&process, name, cancel, listener.pause()).await,
            ListenerCall::Stop => _ = self.call(&process, name, cancel, listener.stop()).await,
            ListenerCall::Remove => _ = self.call(&process, name, cancel, listener.remove()).await,
            ListenerCall::Resize(to) => {
                _ = self.call(&process, name, None, async { listener.set_concurrency(to) }).await
            }
            ListenerCall::Add => {}
        }
    }

    pub(super) async fn add_spare_listener(&self, instance: &Instance, cancel: Option<Cancel>) {
        let Some((process, app)) = instance.app() else { return };
        let id = format!("spare-{}", self.now().as_millis());
        let add = || app.add_listener(self.spare_listener().id(&id)).map_ok(drop);
        if self.call(&process, format!("Add of {id}"), cancel, add()).await.is_some() {
            return;
        }

        sleep(Duration::from_secs(5)).await;
        let again = self.call(&process, format!("Add of {id} again"), None, add()).await;
        // The cancelled call may have gone through. What it must not leave is an id that is taken by nothing that runs.
        let is_stopped = app.listener(&id).is_some_and(|listener| listener.health().state == ListenerState::Stopped);
        let mut ledger = self.ledger();
        let is_calm = instance.is_up() && !ledger.is_disrupted(&(ledger.now()..=ledger.now()));
        if let Some(Err(error @ StartError::InvalidListener { .. })) = again
            && is_stopped
            && is_calm
        {
            ledger.fail(Check::NeedlessError, format!("a cancelled add_listener cannot be repeated: {error}"));
        }
    }

    /// A busy app may never be idle, so this gives up. Its point is that other calls go on beside it.
    pub(super) async fn await_idle(&self, instance: &Instance, cancel: Option<Cancel>) {
        let Some((process, app)) = instance.app() else { return };
        self.call(&process, "idle", cancel, timeout(Duration::from_secs(40), app.idle())).await;
    }

    pub(super) async fn call_client(&self, call: ClientCall, cancel: Option<Cancel>) {
        let process = &self.client_process;
        let dead_letters = |queue: usize| self.client.dead_letters(self.scenario.queues[queue].parking_queue());
        match call {
            ClientCall::List { queue } => {
                let list = dead_letters(queue).list().map_ok(|letters| letters.len());
                self.call(process, format!("{call:?}"), cancel, list).await;
            }
            ClientCall::Replay { queue } => {
                // An operator would not replay the message that brought the service down.
                let poison = self.scenario.messages.iter().find(|it| it.behaviour == Behaviour::AlwaysCrashes);
                let poison = poison.map(|message| message.id);
                let is_safe = move |letter: &DeadLetter| poison.is_none() || Id::read(&letter.message.body) != poison;
                let replay = dead_letters(queue).filter(is_safe).replay().map_ok(|report| report.replayed);
                self.call(process, format!("{call:?}"), cancel, replay).await;
            }
            ClientCall::Request => _ = self.request(cancel).await,
            ClientCall::Flush => _ = self.call(process, "flush", cancel, self.client.flush()).await,
        }
    }

    /// Returns whether a reply came.
    pub(super) async fn request(&self, cancel: Option<Cancel>) -> bool {
        let article = format!("article {}", self.now().as_millis());
        let request = async {
            let reply: Result<String, RequestError> = self.client.convert_send_and_receive("", PRICES, &article).await;
            reply.map_err(|error| error.to_string())
        };
        let Some(Ok(reply)) = self.call(&self.client_process, format!("request for {article}"), cancel, request).await
        else {
            return false;
        };
        if reply != price_of(&article) {
            self.ledger().fail(Check::WrongReply, format!("the request for {article} got {reply:?}"));
        }
        true
    }
}
