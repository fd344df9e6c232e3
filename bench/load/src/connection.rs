//! The handshake and the synchronous methods.

use crate::wire::{CHANNEL_CLOSE, CONNECTION_CLOSE, FRAME_MAX, Fields, Frame, Inbox, METHOD, Method, field};
use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

pub(crate) const CHANNEL: u16 = 1;
const PATIENCE: Duration = Duration::from_secs(30);
const PASSIVE: u8 = 0b01;
const DURABLE: u8 = 0b10;

/// A connection to a broker on 127.0.0.1, as `guest` on the vhost `/`, with one open channel.
pub struct Connection {
    pub(crate) socket: TcpStream,
    pub(crate) inbox: Inbox,
}

impl Connection {
    /// Connects and opens the channel. Any later wait for the broker fails after 30 s.
    pub fn open(port: u16) -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        // Where the system's choice is BBR, its pacing would hold the generator back.
        socket.set_tcp_congestion(b"reno")?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        socket.connect(&address.into()).with_context(|| format!("cannot connect to {address}"))?;
        let socket = TcpStream::from(socket);
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut connection = Self { socket, inbox: Inbox::new() };
        connection.handshake()?;
        connection.call(Fields::method((20, 10)).text("")?, (20, 11))?;
        Ok(connection)
    }

    fn handshake(&mut self) -> Result<()> {
        self.socket.write_all(b"AMQP\x00\x00\x09\x01")?;
        self.expect((10, 10))?;
        let login = b"\0guest\0guest";
        let start_ok = Fields::method((10, 11)).empty_table().text("PLAIN")?.long(login.len() as u32).bytes(login);
        self.send(0, start_ok.text("en_US")?)?;
        let frame_max = u32::from_be_bytes(field(&self.expect((10, 30))?, 2)?) as usize;
        ensure!(frame_max == 0 || frame_max >= FRAME_MAX, "the broker's frame_max is below {FRAME_MAX}");
        let no_heartbeat = 0;
        self.send(0, Fields::method((10, 31)).short(CHANNEL).long(FRAME_MAX as u32).short(no_heartbeat))?;
        self.send(0, Fields::method((10, 40)).text("/")?.text("")?.octet(0))?;
        self.expect((10, 41)).map(drop)
    }

    /// Declares a durable classic queue.
    pub fn declare_queue(&mut self, queue: &str) -> Result<()> {
        self.queue_declare(queue, DURABLE).map(drop)
    }

    /// The number of messages that wait in a queue.
    pub fn queue_depth(&mut self, queue: &str) -> Result<u32> {
        let declared = self.queue_declare(queue, PASSIVE)?;
        Ok(u32::from_be_bytes(field(&declared, 1 + queue.len())?))
    }

    fn queue_declare(&mut self, queue: &str, flags: u8) -> Result<Vec<u8>> {
        self.call(Fields::method((50, 10)).short(0).text(queue)?.octet(flags).empty_table(), (50, 11))
    }

    /// Deletes a queue with whatever it holds.
    pub fn delete_queue(&mut self, queue: &str) -> Result<()> {
        self.call(Fields::method((50, 40)).short(0).text(queue)?.octet(0), (50, 41)).map(drop)
    }

    pub(crate) fn declare_topic_exchange(&mut self, exchange: &str) -> Result<()> {
        let declare = Fields::method((40, 10)).short(0).text(exchange)?.text("topic")?.octet(DURABLE).empty_table();
        self.call(declare, (40, 11)).map(drop)
    }

    pub(crate) fn delete_exchange(&mut self, exchange: &str) -> Result<()> {
        self.call(Fields::method((40, 20)).short(0).text(exchange)?.octet(0), (40, 21)).map(drop)
    }

    pub(crate) fn bind(&mut self, queue: &str, exchange: &str, key: &str) -> Result<()> {
        let bind = Fields::method((50, 20)).short(0).text(queue)?.text(exchange)?.text(key)?.octet(0).empty_table();
        self.call(bind, (50, 21)).map(drop)
    }

    /// Closes the channel, which returns once the broker has acted on all that was sent on it, then the connection.
    pub fn close(mut self) -> Result<()> {
        let goodbye = |method| Fields::method(method).short(200).octet(0).short(0).short(0);
        self.call(goodbye(CHANNEL_CLOSE), (20, 41))?;
        self.send(0, goodbye(CONNECTION_CLOSE))?;
        self.expect((10, 51)).map(drop)
    }

    pub(crate) fn send(&mut self, channel: u16, method: Fields) -> Result<()> {
        Ok(self.socket.write_all(&method.frame(METHOD, channel))?)
    }

    pub(crate) fn call(&mut self, method: Fields, reply: Method) -> Result<Vec<u8>> {
        self.send(CHANNEL, method)?;
        self.expect(reply)
    }

    fn expect(&mut self, wanted: Method) -> Result<Vec<u8>> {
        loop {
            match self.inbox.next()? {
                Some(Frame::Method(method, arguments)) => {
                    ensure!(method == wanted, "the broker sent method {method:?} where {wanted:?} was due");
                    return Ok(arguments.to_vec());
                }
                Some(_) => {}
                None => self.inbox.refill(&self.socket)?,
            }
        }
    }
}
