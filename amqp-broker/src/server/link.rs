//! A socket behind a link with a round trip and a bandwidth.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use crate::Link;

/// The most that one connection has on its way in one direction, as a TCP window would allow.
const MAX_IN_FLIGHT: usize = 16 << 20;
/// How long one packet may keep a narrow link busy, and how long before its turn a connection may book the next.
const PACKET_TIME: Duration = Duration::from_millis(5);
const MAX_PACKET: usize = 256 << 10;
/// Keeps the sum of times from overflowing.
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);

/// One direction of the link, which all connections share.
#[derive(Default)]
pub(super) struct Direction {
    link: Cell<Link>,
    /// When all that has been sent so far will have left.
    busy_until: Cell<Option<Instant>>,
}

impl Direction {
    pub(super) fn set(&self, link: Link) {
        self.link.set(link);
        self.busy_until.set(None);
    }

    fn packet_size(&self) -> usize {
        let rate = self.link.get().bytes_per_second.map_or(f64::MAX, |rate| rate.get() as f64);
        ((rate * PACKET_TIME.as_secs_f64()) as usize).clamp(1, MAX_PACKET)
    }

    /// Books the link for a packet. Gives the times at which it has left and arrived.
    fn book(&self, size: usize) -> (Instant, Instant) {
        let Link { round_trip, bytes_per_second } = self.link.get();
        let now = Instant::now();
        let sending = bytes_per_second.map_or(0.0, |rate| size as f64 / rate.get() as f64);
        let left = self.busy_until.get().map_or(now, |busy| busy.max(now)) + Duration::from_secs_f64(sending);
        self.busy_until.set(Some(left));
        (left, left + (round_trip / 2).min(LONGEST_DELAY))
    }
}

/// One connection's bytes in one direction, in order. An empty packet is the end of the stream.
struct Pipe {
    direction: Rc<Direction>,
    packets: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    /// When its last packet will have left.
    sending_until: Instant,
    arrival_timer: Pin<Box<Sleep>>,
    room_timer: Pin<Box<Sleep>>,
}

fn poll_until(timer: &mut Pin<Box<Sleep>>, time: Instant, cx: &mut Context<'_>) -> Poll<()> {
    if time <= Instant::now() {
        return Poll::Ready(());
    }
    timer.as_mut().reset(time);
    timer.as_mut().poll(cx)
}

impl Pipe {
    fn new(direction: Rc<Direction>) -> Self {
        Self {
            direction,
            packets: VecDeque::new(),
            bytes: 0,
            sending_until: Instant::now(),
            arrival_timer: Box::pin(sleep(Duration::ZERO)),
            room_timer: Box::pin(sleep(Duration::ZERO)),
        }
    }

    /// Whether bytes can go straight through.
    fn is_bypassed(&self) -> bool {
        self.packets.is_empty() && self.direction.link.get() == Link::default()
    }

    /// Gives the size of the next packet, once it may be sent. A pipe that is full wakes when its first one arrives.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<usize> {
        if self.bytes >= MAX_IN_FLIGHT {
            return Poll::Pending;
        }
        let turn = self.sending_until.checked_sub(2 * PACKET_TIME).unwrap_or(self.sending_until);
        poll_until(&mut self.room_timer, turn, cx).map(|()| self.direction.packet_size())
    }

    fn send(&mut self, packet: Bytes) {
        let (left, arrival) = self.direction.book(packet.len());
        self.sending_until = left;
        self.bytes += packet.len();
        self.packets.push_back((arrival, packet));
    }

    /// The first packet, once it has arrived.
    fn poll_arrived(&mut self, cx: &mut Context<'_>) -> Poll<Bytes> {
        let Some((arrival, packet)) = self.packets.front() else { return Poll::Pending };
        poll_until(&mut self.arrival_timer, *arrival, cx).map(|()| packet.clone())
    }

    fn consume(&mut self, count: usize) {
        self.bytes -= count;
        if let Some((_, packet)) = self.packets.front_mut() {
            packet.advance(count);
            if packet.is_empty() {
                self.packets.pop_front();
            }
        }
    }

    fn has_ended(&self) -> bool {
        self.packets.back().is_some_and(|(_, packet)| packet.is_empty())
    }
}

pub(super) struct LinkedStream<S> {
    stream: S,
    inbound: Pipe,
    outbound: Pipe,
}

impl<S: AsyncRead + AsyncWrite + Unpin> LinkedStream<S> {
    pub(super) fn new(stream: S, [inbound, outbound]: [Rc<Direction>; 2]) -> Self {
        Self { stream, inbound: Pipe::new(inbound), outbound: Pipe::new(outbound) }
    }

    /// Fills `buffer` with what has arrived. It stays empty at the end of the stream.
    pub(super) fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.inbound.is_bypassed() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        while !self.inbound.has_ended()
            && let Poll::Ready(size) = self.inbound.poll_room(cx)
            && let mut packet = ReadBuf::new(buffer.initialize_unfilled_to(size))
            && Pin::new(&mut self.stream).poll_read(cx, &mut packet).is_ready()
        {
            // An error leaves the packet empty too, and so also ends the stream behind what came before it.
            self.inbound.send(Bytes::copy_from_slice(packet.filled()));
        }
        let packet = ready!(self.inbound.poll_arrived(cx));
        buffer.put_slice(&packet);
        self.inbound.consume(packet.len());
        Poll::Ready(Ok(()))
    }

    /// What it takes arrives only if [`poll_flush`](Self::poll_flush) is called.
    pub(super) fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        if self.outbound.is_bypassed() {
            return Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        }
        let size = ready!(self.outbound.poll_room(cx));
        let mut packet = Vec::new();
        for slice in slices {
            packet.extend_from_slice(&slice[..slice.len().min(size - packet.len())]);
        }
        let taken = packet.len();
        self.outbound.send(packet.into());
        Poll::Ready(Ok(taken))
    }

    /// Hands the socket what has arrived at the client's end. Ready when nothing is on its way.
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outbound.packets.is_empty() {
            let packet = ready!(self.outbound.poll_arrived(cx));
            let written = ready!(Pin::new(&mut self.stream).poll_write(cx, &packet))?;
            self.outbound.consume(written);
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
