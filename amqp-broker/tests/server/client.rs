//! A client that sends exactly the bytes that a test gives it.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::soon;

pub(crate) const NO_PROPERTIES: &[u8] = &[0, 0];
pub(crate) const PERSISTENT: &[u8] = &[0x10, 0, 2];

pub(crate) fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub(crate) fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub(crate) fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &long(payload), &[0xCE]].concat()
}

/// A method on channel 0 if it is of the connection class, and otherwise on channel 1.
pub(crate) fn method(class: u8, id: u8, fields: &[&[u8]]) -> Vec<u8> {
    frame(1, (class != 10).into(), &[&[0, class, 0, id], &fields.concat()[..]].concat())
}

/// The frames that start a publish to `queue`.
pub(crate) fn announce(queue: &str, properties: &[u8], size: u64) -> Vec<u8> {
    let header = frame(2, 1, &[&[0, 60, 0, 0], &size.to_be_bytes()[..], properties].concat());
    [method(60, 40, &[&[0, 0, 0], &short(queue), &[0]]), header].concat()
}

pub(crate) fn publish(queue: &str, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let parts = body.chunks(131_064).map(|part| frame(3, 1, part));
    std::iter::once(announce(queue, properties, body.len() as u64)).chain(parts).collect::<Vec<_>>().concat()
}

pub(crate) fn consume(queue: &str) -> Vec<u8> {
    method(60, 20, &[&[0, 0], &short(queue), &short("tag"), &[0; 5]])
}

/// Each request of a handshake, and the answer to it.
pub(crate) fn handshake(user: &str, password: &str, vhost: &str) -> [(Vec<u8>, Reply); 4] {
    let flags = ["consumer_cancel_notify", "connection.blocked", "authentication_failure_close"];
    let capabilities = flags.map(|flag| [&short(flag), &b"t\x01"[..]].concat()).concat();
    let name = [&short("connection_name"), &b"S"[..], &long(b"probe")].concat();
    let properties = long(&[&short("capabilities"), &b"F"[..], &long(&capabilities), &name].concat());
    let login = long(format!("\0{user}\0{password}").as_bytes());
    let tune = method(10, 31, &[&[0, 9], &131_072u32.to_be_bytes(), &[0, 0]]);
    [
        (b"AMQP\0\0\x09\x01".to_vec(), Reply::Other(10, 10)),
        (method(10, 11, &[&properties, &short("PLAIN"), &login, &short("en_US")]), Reply::Other(10, 30)),
        ([tune, method(10, 40, &[&short(vhost), &[0, 0]])].concat(), Reply::Other(10, 41)),
        (method(20, 10, &[&[0]]), Reply::Other(20, 11)),
    ]
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reply {
    Ack { tag: u64, multiple: bool },
    Nack { tag: u64, multiple: bool },
    Delivery { properties: Vec<u8>, body: Vec<u8> },
    Cancel,
    Blocked,
    Unblocked,
    ChannelClose(u16),
    ConnectionClose(u16),
    Other(u8, u8),
    Disconnected,
}

pub(crate) struct Client(pub(crate) BufReader<TcpStream>);

impl Client {
    pub(crate) async fn socket(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Logs in and opens channel 1, or gives the answer that prevented it.
    pub(crate) async fn login(address: SocketAddr, user: &str, password: &str, vhost: &str) -> Result<Self, Reply> {
        let mut client = Self::socket(address).await;
        for (request, expected) in handshake(user, password, vhost) {
            let reply = client.ask(&request).await;
            if reply != expected {
                return Err(reply);
            }
        }
        Ok(client)
    }

    pub(crate) async fn open(address: SocketAddr) -> Self {
        Self::login(address, "guest", "guest", "/").await.unwrap()
    }

    pub(crate) async fn confirming(address: SocketAddr) -> Self {
        let mut client = Self::open(address).await;
        assert_eq!(client.ask(&method(85, 10, &[&[0]])).await, Reply::Other(85, 11));
        client
    }

    pub(crate) async fn consuming(address: SocketAddr, queue: &str) -> Self {
        let mut client = Self::open(address).await;
        assert_eq!(client.ask(&consume(queue)).await, Reply::Other(60, 21));
        client
    }

    /// A socket that the broker has closed shows in the next reply.
    pub(crate) async fn send(&mut self, bytes: &[u8]) {
        _ = soon(self.0.write_all(bytes)).await;
    }

    pub(crate) async fn ask(&mut self, bytes: &[u8]) -> Reply {
        self.send(bytes).await;
        self.reply().await
    }

    /// Makes a harmless request, and checks that nothing was sent before its answer.
    pub(crate) async fn expect_nothing(&mut self) {
        assert_eq!(self.ask(&method(20, 20, &[&[1]])).await, Reply::Other(20, 21));
    }

    pub(crate) async fn reply(&mut self) -> Reply {
        soon(self.read_reply()).await.unwrap_or(Reply::Disconnected)
    }

    pub(crate) async fn body(&mut self) -> Vec<u8> {
        match self.reply().await {
            Reply::Delivery { body, .. } => body,
            other => panic!("expected a delivery, got {other:?}"),
        }
    }

    async fn read_payload(&mut self) -> std::io::Result<Vec<u8>> {
        self.0.read_exact(&mut [0; 3]).await?;
        let mut payload = vec![0; self.0.read_u32().await? as usize + 1];
        self.0.read_exact(&mut payload).await?;
        assert_eq!(payload.pop(), Some(0xCE));
        Ok(payload)
    }

    async fn read_reply(&mut self) -> std::io::Result<Reply> {
        let payload = self.read_payload().await?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        Ok(match (payload[1], payload[3], &payload[4..]) {
            (60, 80, fields) => Reply::Ack { tag: number(&fields[..8]), multiple: fields[8] == 1 },
            (60, 120, fields) => Reply::Nack { tag: number(&fields[..8]), multiple: fields[8] == 1 },
            (60, 60 | 71, _) => {
                let (header, mut body) = (self.read_payload().await?, Vec::new());
                while (body.len() as u64) < number(&header[4..12]) {
                    body.extend(self.read_payload().await?);
                }
                Reply::Delivery { properties: header[12..].to_vec(), body }
            }
            (60, 30, _) => Reply::Cancel,
            (10, 60, _) => Reply::Blocked,
            (10, 61, _) => Reply::Unblocked,
            (20, 40, fields) => Reply::ChannelClose(number(&fields[..2]) as u16),
            (10, 50, fields) => Reply::ConnectionClose(number(&fields[..2]) as u16),
            (class, id, _) => Reply::Other(class, id),
        })
    }
}
