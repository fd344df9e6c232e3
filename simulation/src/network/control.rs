//! What lapin does for a real connection: opening and closing channels, topology calls and heartbeats.

use std::{
    collections::{BTreeMap, VecDeque},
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
    /// Numbers only count up, so no two channels of one connection share one.
    last_number: u16,
    channel_max: u16,
}

#[derive(Default)]
struct ChannelState {
    is_closing: bool,
    /// The broker answers a channel's requests in order.
    waiting: VecDeque<oneshot::Sender<Result<AMQPClass, BrokerError>>>,
}

impl ConnectionControl {
    pub(super) fn start(pipe: Pipe, channel_max: u16, heartbeat: Duration) -> Self {
        let by_number = BTreeMap::from([(0, ChannelState::default())]);
        let channels = Arc::new(Mutex::new(Channels { by_number, last_number: 0, channel_max }));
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

    fn request(&self, number: u16, method: AMQPClass) -> Answer<AMQPClass> {
        let (caller, answer) = oneshot::channel();
        if let Some(state) = self.channels.lock().by_number.get_mut(&number)
            && !state.is_closing
        {
            state.is_closing = matches!(method, AMQPClass::Channel(channel::AMQPMethod::Close(_)));
            state.waiting.push_back(caller);
            self.send(number, method);
        }
        answer.map(|answer| answer.unwrap_or_else(|_| Err(frames::disconnected("the channel is closed")))).boxed()
    }

    fn new_number(&self) -> Result<u16, BrokerError> {
        let mut channels = self.channels.lock();
        if !channels.by_number.contains_key(&0) {
            return Err(frames::disconnected("the connection is closed"));
        }
        if channels.last_number == channels.channel_max {
            return Err(BrokerError::NoFreeChannel);
        }
        channels.last_number += 1;
        let number = channels.last_number;
        channels.by_number.insert(number, ChannelState::default());
        Ok(number)
    }
}

impl Control for ConnectionControl {
    fn open_channel(&self) -> Answer<Box<dyn ControlChannel>> {
        let control = self.clone();
        // The task runs to its end, and a channel that nobody takes from it closes itself.
        let opening = tokio::spawn(async move {
            let number = control.new_number()?;
            control.request(number, AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {}))).await?;
            Ok(Box::new(OpenChannel { control, number }) as Box<dyn ControlChannel>)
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
        self.request(0, AMQPClass::Connection(connection::AMQPMethod::Close(close))).map_ok(drop).boxed()
    }
}

struct OpenChannel {
    control: ConnectionControl,
    number: u16,
}

impl ControlChannel for OpenChannel {
    fn number(&self) -> u16 {
        self.number
    }

    fn is_open(&self) -> bool {
        self.control.channels.lock().by_number.get(&self.number).is_some_and(|state| !state.is_closing)
    }

    fn call<'a>(&'a self, call: TopologyCall<'a>) -> BoxFuture<'a, Result<QueueCounts, BrokerError>> {
        self.control.request(self.number, topology::request(call)).map_ok(topology::counts).boxed()
    }

    fn close(&self) -> Answer<()> {
        let close = channel::Close { reply_code: REPLY_SUCCESS, ..Default::default() };
        self.control.request(self.number, AMQPClass::Channel(channel::AMQPMethod::Close(close))).map_ok(drop).boxed()
    }
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        drop(self.close());
    }
}
