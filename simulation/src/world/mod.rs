//! Plays a scenario: one broker, a client that sends and looks, and the instances of a service that listens.

mod calls;
mod cancel;
mod faults;
mod handlers;
mod instance;
mod sends;
mod settling;
mod setup;

use std::{
    cell::RefCell,
    fmt::{Debug, Display},
    mem::Discriminant,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use amqp_broker::InMemoryBroker;
use amqp_rabbit::RabbitTemplate;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    task::{JoinSet, spawn_local},
    time::{sleep, timeout},
};

pub(crate) use self::setup::{LADDER, REPLIES};
use self::{cancel::cancellable, instance::Instance};
use crate::{
    Check,
    ledger::Ledger,
    network::Process,
    scenario::{Action, Cancel, Fault, Scenario},
    story::tell,
};

/// Every public call has a time-out of its own that is far below this.
const LONGEST_CALL: Duration = Duration::from_mins(10);

pub(crate) struct World {
    pub(crate) scenario: Arc<Scenario>,
    pub(crate) broker: InMemoryBroker,
    ledger: Arc<Mutex<Ledger>>,
    client_process: Arc<Process>,
    client: RabbitTemplate,
    instances: Vec<Instance>,
    /// Dead processes are kept, since the connections of a lost machine have to stay open.
    processes: RefCell<Vec<Arc<Process>>>,
    lasting_faults: RefCell<Vec<Discriminant<Fault>>>,
}

impl World {
    pub(crate) fn new(scenario: Arc<Scenario>, seed: u64) -> Rc<Self> {
        let broker = setup::broker(&scenario).start_in_memory(seed).expect("the broker's settings are valid");
        let client_process = Process::new("client".into(), &broker);
        let client = RabbitTemplate::new(setup::config(&scenario, &client_process)).expect("the settings are valid");
        Rc::new(Self {
            ledger: Arc::new(Mutex::new(Ledger::new(scenario.messages.len()))),
            instances: (0..scenario.setting.instances).map(Instance::new).collect(),
            scenario,
            broker,
            client_process,
            client,
            processes: RefCell::default(),
            lasting_faults: RefCell::default(),
        })
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.try_lock().expect("a run has one thread, so waiting for the ledger would never end")
    }

    fn now(&self) -> Duration {
        self.ledger().now()
    }

    /// Takes every step, and then lets the work finish.
    pub(crate) async fn play(self: Rc<Self>) {
        spawn_local(self.clone().declare_topology()).await.expect("the operator can declare the topology");
        for number in 0..self.instances.len() {
            spawn_local(self.clone().keep_running(number));
        }

        let mut steps = JoinSet::new();
        for step in &self.scenario.steps {
            sleep(step.pause_before).await;
            steps.spawn_local(self.clone().act(step.action.clone(), step.cancel));
        }
        while steps.join_next().await.is_some() {}
        self.settle().await;
    }

    /// It has a task of its own, so that the story gives the client what it spawns.
    async fn declare_topology(self: Rc<Self>) {
        let admin = self.client.admin();
        let declared = self.client_process.run(admin.declare(setup::whole_topology(&self.scenario))).await;
        assert!(matches!(declared, Some(Ok(()))), "the topology cannot be declared: {declared:?}");
    }

    async fn act(self: Rc<Self>, action: Action, cancel: Option<Cancel>) {
        match action {
            Action::Instance(number, action) => self.act_on_instance(number, action, cancel).await,
            Action::Listener { instance, queue, call } => self.call_listener(instance, queue, call, cancel).await,
            Action::Send { instance, manner, messages } => self.send(instance, manner, &messages, cancel).await,
            Action::Client(call) => self.call_client(call, cancel).await,
            Action::Fault { fault, lasts } => self.cause(fault, lasts).await,
            Action::ExpectHandled(messages) => self.expect_handled(&messages).await,
        }
    }

    /// Makes a public call from `process`. `None` if it was cancelled, or the process ended first.
    async fn call<T: Debug>(
        &self,
        process: &Process,
        name: impl Display,
        cancel: Option<Cancel>,
        call: impl Future<Output = T>,
    ) -> Option<T> {
        let told_call = async {
            tell!("calls {name}");
            let Ok(result) = timeout(LONGEST_CALL, cancellable(cancel, call)).await else {
                self.ledger().fail(Check::HungCall, format!("{name} has not returned after {LONGEST_CALL:?}"));
                return None;
            };
            match (&result, cancel) {
                (None, Some(cancel)) => tell!("cancels {name}: {cancel:?}"),
                (None, None) => {}
                (Some(result), _) => tell!("{name} returns {result:?}"),
            }
            result
        };
        process.run(told_call).await.flatten()
    }
}
