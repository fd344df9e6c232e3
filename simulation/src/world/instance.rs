//! An instance of the service, which is started again whenever its process ends, as an orchestrator would do.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use amqp_rabbit::{AppHandle, RunningApp};
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use super::{World, faults::RECOVERY};
use crate::{
    Check,
    network::Process,
    scenario::{Cancel, InstanceAction},
    story::{self, tell},
};

/// How long a process lives on after a cancelled start or shutdown, which leave their cleaning up to the background.
const LINGERING: Duration = Duration::from_secs(1);

pub(super) struct Instance {
    name: char,
    pub(super) is_wanted: watch::Sender<bool>,
    next_start_cancel: Cell<Option<Cancel>>,
    current: RefCell<Option<Life>>,
}

/// The instance's present process.
struct Life {
    process: Arc<Process>,
    /// `None` until it has started.
    app: Option<AppHandle>,
    /// `None` once it has been told to shut down.
    shut_down: Option<oneshot::Sender<Option<Cancel>>>,
}

impl Instance {
    pub(super) fn new(number: usize) -> Self {
        Self {
            name: char::from(b'A' + number as u8),
            is_wanted: watch::Sender::new(false),
            next_start_cancel: Cell::new(None),
            current: RefCell::new(None),
        }
    }

    /// Its app from the start to the end of the process, so also during a shutdown.
    pub(super) fn app(&self) -> Option<(Arc<Process>, AppHandle)> {
        let current = self.current.borrow();
        let life = current.as_ref().filter(|life| !life.process.has_ended())?;
        Some((life.process.clone(), life.app.clone()?))
    }

    /// Whether it has started, and has not been told to shut down.
    pub(super) fn is_up(&self) -> bool {
        self.app().is_some() && self.current.borrow().as_ref().is_some_and(|life| life.shut_down.is_some())
    }

    /// Whether it is up if it is wanted, and gone if it is not.
    pub(super) fn is_as_wanted(&self) -> bool {
        if *self.is_wanted.borrow() { self.is_up() } else { self.current.borrow().is_none() }
    }

    fn process(&self) -> Option<Arc<Process>> {
        self.current.borrow().as_ref().map(|life| life.process.clone())
    }

    fn ask_to_shut_down(&self, cancel: Option<Cancel>) {
        if let Some(shut_down) = self.current.borrow_mut().as_mut().and_then(|life| life.shut_down.take()) {
            _ = shut_down.send(cancel);
        }
    }
}

impl World {
    pub(super) async fn act_on_instance(&self, number: usize, action: InstanceAction, cancel: Option<Cancel>) {
        let instance = &self.instances[number];
        match action {
            InstanceAction::Start => {
                instance.next_start_cancel.set(cancel);
                instance.is_wanted.send_replace(true);
            }
            InstanceAction::ShutDown | InstanceAction::Restart => {
                instance.is_wanted.send_replace(action == InstanceAction::Restart);
                instance.ask_to_shut_down(cancel);
            }
            InstanceAction::Kill => {
                let Some(process) = instance.process() else { return };
                tell!("FAULT: {} is killed", process.name);
                self.ledger().disrupt_for(RECOVERY);
                process.end();
            }
            InstanceAction::LoseMachine => {
                let Some(process) = instance.process() else { return };
                tell!("FAULT: the machine of {} is lost", process.name);
                self.ledger().disrupt_for(self.time_to_notice_silence() + RECOVERY);
                process.vanish();
            }
            InstanceAction::AddSpareListener => self.add_spare_listener(instance, cancel).await,
            InstanceAction::AwaitIdle => self.await_idle(instance, cancel).await,
        }
    }

    pub(super) async fn keep_running(self: Rc<Self>, number: usize) {
        let instance = &self.instances[number];
        let mut is_wanted = instance.is_wanted.subscribe();
        let mut life = 0;
        loop {
            life += 1;
            _ = is_wanted.wait_for(|is_wanted| *is_wanted).await;
            let process = Process::new(format!("{}{life}", instance.name), &self.broker);
            self.processes.borrow_mut().push(process.clone());
            let (shut_down, asked) = oneshot::channel();
            instance.current.replace(Some(Life { process: process.clone(), app: None, shut_down: Some(shut_down) }));

            process.run(self.live(instance, &process, asked)).await;
            process.end();
            story::silence(&process.name);
            instance.current.replace(None);
            sleep(self.scenario.setting.restart_pause).await;
        }
    }

    /// The `main` of one process.
    async fn live(&self, instance: &Instance, process: &Arc<Process>, asked: oneshot::Receiver<Option<Cancel>>) {
        if let Some(app) = self.start_app(process, instance.next_start_cancel.take()).await {
            if let Some(life) = instance.current.borrow_mut().as_mut() {
                life.app = Some(app.handle());
            }
            let cancel = asked.await.unwrap_or_default();
            self.shut_down(process, app, cancel).await;
        }
        tell!("exits");
    }

    async fn start_app(&self, process: &Arc<Process>, cancel: Option<Cancel>) -> Option<RunningApp> {
        let called = self.now();
        let mut started = None;
        let start = async { self.app(process).start().await.map(|app| started = Some(app)) };
        match self.call(process, "start", cancel, start).await {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                let mut ledger = self.ledger();
                if !ledger.is_disrupted(&(called..=ledger.now())) {
                    ledger.fail(Check::NeedlessError, format!("the start failed with no fault: {error}"));
                }
            }
            None => self.linger(process).await,
        }
        started
    }

    async fn shut_down(&self, process: &Process, app: RunningApp, cancel: Option<Cancel>) {
        let called = self.now();
        // Noted at once, since the process may not live to see the end.
        let place = self.ledger().shutdowns.len();
        self.ledger().shutdowns.push((called..=called + Duration::from_mins(1), false));

        let Some(result) = self.call(process, "shutdown", cancel, app.shutdown()).await else {
            return self.linger(process).await;
        };
        // Other tasks get a moment to hear of their sends.
        sleep(Duration::from_millis(1)).await;
        let now = self.now();
        self.ledger().shutdowns[place] = (called..=now, result.is_ok());
    }

    /// An app that is dropped cannot wait for anything, so the checks treat that as they treat a kill.
    async fn linger(&self, process: &Process) {
        if !process.has_ended() {
            self.ledger().disrupt_for(LINGERING + RECOVERY);
            sleep(LINGERING).await;
        }
    }
}
