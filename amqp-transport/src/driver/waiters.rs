//! Who waits for what. A waker is called once, and its owner registers again if it has to go on waiting.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
};

use crate::machine::{ChannelKey, Machine};

#[derive(Default)]
pub(crate) struct Waiters {
    task: Option<Waker>,
    channels: BTreeMap<ChannelKey, ChannelWaiters>,
    /// Publishers that wait for the socket to take more.
    for_room: Vec<Waker>,
    pub(crate) control_reader: Option<Waker>,
    pub(crate) control_writer: Option<Waker>,
    woken: Vec<Waker>,
}

struct ChannelWaiters {
    /// A channel has a task or two, so all of them are woken for any news of it.
    wakers: Vec<Waker>,
    /// Lets each handler ask whether its delivery is still good, without the lock.
    is_open: Arc<AtomicBool>,
}

impl Waiters {
    pub(super) fn set_task(&mut self, waker: &Waker) {
        self.task.get_or_insert_with(|| waker.clone()).clone_from(waker);
    }

    pub(super) fn wake_task(&mut self) {
        self.woken.extend(self.task.take());
    }

    /// Returns the flag that says whether the channel is open.
    pub(crate) fn add_channel(&mut self, key: ChannelKey) -> Arc<AtomicBool> {
        let is_open = Arc::new(AtomicBool::new(true));
        self.channels.insert(key, ChannelWaiters { wakers: Vec::new(), is_open: is_open.clone() });
        is_open
    }

    pub(crate) fn remove_channel(&mut self, key: ChannelKey) {
        self.wake_channel(key, false);
        self.channels.remove(&key);
    }

    pub(crate) fn wait_for_channel(&mut self, key: ChannelKey, waker: &Waker) {
        if let Some(channel) = self.channels.get_mut(&key) {
            add(&mut channel.wakers, waker);
        }
    }

    pub(crate) fn wait_for_room(&mut self, waker: &Waker) {
        add(&mut self.for_room, waker);
    }

    pub(super) fn wake_channel(&mut self, key: ChannelKey, is_open: bool) {
        if let Some(channel) = self.channels.get_mut(&key) {
            if !is_open {
                channel.is_open.store(false, Ordering::Release);
            }
            self.woken.append(&mut channel.wakers);
        }
    }

    pub(super) fn take_woken(&mut self, machine: &Machine) -> Vec<Waker> {
        let has_ended = machine.end().is_some();
        if !self.for_room.is_empty() && machine.has_room() {
            self.woken.append(&mut self.for_room);
        }
        if has_ended || machine.has_bytes_for_control() {
            self.woken.extend(self.control_reader.take());
        }
        if has_ended || machine.is_control_flushed() {
            self.woken.extend(self.control_writer.take());
        }
        std::mem::take(&mut self.woken)
    }
}

fn add(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}
