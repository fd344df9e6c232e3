//! What lapin does for a real connection: opening and closing channels, topology calls and heartbeats.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use amq_protocol::{
    frame::AMQPFrame,
    protocol::{AMQPClass, channel, connection},
};
use amqp_transport::{
    BrokerError, QueueCounts, TopologyCall,
    dialer::{Answer, Control, ControlChannel, Pipe},
};
use futures::{AsyncReadExt, FutureExt, TryFutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{frames, topology};

const REPLY_SUCCESS: u16 = 200;

#[derive(Clone)]
pub(super) struct ConnectionControl {
    channels: Arc<Mutex<Channels>>,
    outgoing: mpsc::UnboundedSender<AMQPFrame>,
}

struct Channels {
    /// Those in use. Number 0 is the connection's own, and is here until the connection ends.
    by_number: BTreeMap<u16, ChannelState>,
    /// How many channels have been opened. Their numbers go round, as lapin's do.
    opened: u64,
    channel_max: u16,
}

#[derive(Clone, Copy)]
struct ChannelId {
    number: u16,
    serial: u64,
}

const CONNECTION: ChannelId = ChannelId { number: 0, serial: 0 };

impl Channels {
    /// `None` once either side has begun to close it.
    fn open(&mut self, id: ChannelId) -> Option<&mut ChannelState> {
        self.by_number.get_mut(&id.number).filter(|state| state.serial == id.serial && !state.is_closing)
    }

    fn add(&mut self) -> Result<ChannelId, BrokerError> {
        self.open(CONNECTION).ok_or_else(|| frames::disconnected("the connection is closed"))?;
        for _ in 0..self.channel_max {
            let number = (self.opened % u64::from(self.channel_max)) as u16 + 1;
            self.opened += 1;
            if let Entry::Vacant(free) = self.by_number.entry(number) {
                free.insert(ChannelState { serial: self.opened, ..ChannelState::default() });
                return Ok(ChannelId { number, serial: self.opened });
            }
        }
        Err(BrokerError::NoFreeChannel)
    }
}

#[derive(Default)]
struct ChannelState {
    /// Which of the channels that have had this number it is.
    serial: u64,
    is_closing: bool,
    /// The broker answers a channel's requests in order.
    waiting: VecDeque<oneshot::Sender<Result<AMQPClass, BrokerError>>>,
}

impl ConnectionControl {
    pub(super) fn start(pipe: Pipe, channel_max: u16, heartbeat: Duration) -> Self {
        let by_number = BTreeMap::from([(0, ChannelState::default())]);
        let channels = Arc::new(Mutex::new(Channels { by_number, opened: 0, channel_max }));
        let (outgoing, to_write) = mpsc::unbounded_channel();
        let control = Self { channels, outgoing };
        tokio::spawn(control.clone().run(pipe, to_write, heartbeat));
        control
    }

    /// Moves frames until the connection ends.
    async fn run(self, pipe: Pipe, mut to_write: mpsc::UnboundedReceiver<AMQPFrame>, heartbeat: Duration) {
        let (mut reader, mut writer) = pipe.split();
        let read = async {
            while let Ok(frame) = frames::read(&mut reader).await {
                if let AMQPFrame::Method(number, method) = frame {
                    self.on_method(number, method);
                }
            }
        };
        let write = async {
            loop {
                let next = tokio::time::timeout(heartbeat / 2, to_write.recv()).await;
                let frame = next.ok().flatten().unwrap_or(AMQPFrame::Heartbeat);
                if frames::write(&mut writer, frame).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = read => {}
            () = write => {}
        }
        self.channels.lock().by_number.clear();
    }

    fn on_method(&self, number: u16, method: AMQPClass) {
        let by_number = &mut self.channels.lock().by_number;
        let Some(state) = by_number.get_mut(&number) else { return };
        match method {
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                let refusal = BrokerError::Refused { code: close.reply_code, text: close.reply_text.to_string() };
                for caller in state.waiting.drain(..) {
                    _ = caller.send(Err(refusal.clone()));
                }
                by_number.remove(&number);
                self.send(number, AMQPClass::Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {})));
            }
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_))
            | AMQPClass::Connection(connection::AMQPMethod::CloseOk(_)) => {
                if let Some(caller) = state.waiting.pop_back() {
                    _ = caller.send(Ok(method));
                }
                by_number.remove(&number);
            }
            // The transport acts on these itself.
            AMQPClass::Connection(_) => {}
            _ => {
                if let Some(caller) = state.waiting.pop_front() {
                    _ = caller.send(Ok(method));
                }
            }
        }
    }

    fn send(&self, number: u16, method: AMQPClass) {
        _ = self.outgoing.send(AMQPFrame::Method(number, method));
    }

    fn request(&self, id: ChannelId, method: AMQPClass) -> Answer<AMQPClass> {
        let (caller, answer) = oneshot::channel();
        if let Some(state) = self.channels.lock().open(id) {
            state.is_closing = matches!(method, AMQPClass::Channel(channel::AMQPMethod::Close(_)));
            state.waiting.push_back(caller);
            self.send(id.number, method);
        }
        answer.map(|answer| answer.unwrap_or_else(|_| Err(frames::disconnected("the channel is closed")))).boxed()
    }
}

impl Control for ConnectionControl {
    fn open_channel(&self) -> Answer<Box<dyn ControlChannel>> {
        let control = self.clone();
        // The task runs to its end, and a channel that nobody takes from it closes itself.
        let opening = tokio::spawn(async move {
            let id = control.channels.lock().add()?;
            control.request(id, AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {}))).await?;
            Ok(Box::new(OpenChannel { control, id }) as Box<dyn ControlChannel>)
        });
        opening.map(|opened| opened.map_err(frames::disconnected)?).boxed()
    }

    fn update_secret(&self, secret: &str) -> Result<(), BrokerError> {
        let update = connection::UpdateSecret { new_secret: secret.into(), reason: "the old one expires".into() };
        self.send(0, AMQPClass::Connection(connection::AMQPMethod::UpdateSecret(update)));
        Ok(())
    }

    fn close(&self) -> Answer<()> {
        let close = connection::Close { reply_code: REPLY_SUCCESS, ..Default::default() };
        self.request(CONNECTION, AMQPClass::Connection(connection::AMQPMethod::Close(close))).map_ok(drop).boxed()
    }
}

struct OpenChannel {
    control: ConnectionControl,
    id: ChannelId,
}

impl ControlChannel for OpenChannel {
    fn number(&self) -> u16 {
        self.id.number
    }

    fn is_open(&self) -> bool {
        self.control.channels.lock().open(self.id).is_some()
    }

    fn call<'a>(&'a self, call: TopologyCall<'a>) -> BoxFuture<'a, Result<QueueCounts, BrokerError>> {
        self.control.request(self.id, topology::request(call)).map_ok(topology::counts).boxed()
    }

    fn close(&self) -> Answer<()> {
        let close = channel::Close { reply_code: REPLY_SUCCESS, ..Default::default() };
        self.control.request(self.id, AMQPClass::Channel(channel::AMQPMethod::Close(close))).map_ok(drop).boxed()
    }
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        drop(self.close());
    }
}
