//! A client on a bare socket, which sends bytes that no library would.

use amqp_rabbit::prelude::*;
use anyhow::{Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub(super) const FRAME_MAX: usize = 131_072;
pub(super) const HEADERS: u16 = 1 << 13;
pub(super) const CORRELATION_ID: u16 = 1 << 10;
pub(super) const REPLY_TO: u16 = 1 << 9;
pub(super) const MESSAGE_ID: u16 = 1 << 7;
pub(super) const TIMESTAMP: u16 = 1 << 6;

pub(super) fn short(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

pub(super) fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// One entry of a table, whose value has a 32-bit size.
pub(super) fn field(name: &[u8], kind: u8, value: &[u8]) -> Vec<u8> {
    [short(name), vec![kind], long(value)].concat()
}

pub(super) fn properties(flags: u16, fields: &[Vec<u8>]) -> Vec<u8> {
    [flags.to_be_bytes().to_vec(), fields.concat()].concat()
}

pub(super) struct Foreigner(TcpStream);

impl Foreigner {
    /// Logs in, and opens channel 1 in confirm mode.
    pub(super) async fn connect(config: RabbitConfig) -> Result<Self> {
        let settings = config.connection;
        let mut client = Self(TcpStream::connect(settings.addresses[0].to_string()).await?);
        client.0.set_nodelay(true)?;
        client.0.write_all(b"AMQP\0\0\x09\x01").await?;
        client.expect([10, 10]).await?;
        let login = format!("\0{}\0{}", settings.credentials.username, settings.credentials.password);
        client.method(0, [10, 11], &[long(b""), short(b"PLAIN"), long(login.as_bytes()), short(b"en_US")]).await?;
        client.expect([10, 30]).await?;
        client.method(0, [10, 31], &[vec![0, 1], (FRAME_MAX as u32).to_be_bytes().into(), vec![0, 0]]).await?;
        client.method(0, [10, 40], &[short(settings.vhost.as_bytes()), vec![0, 0]]).await?;
        client.expect([10, 41]).await?;
        client.method(1, [20, 10], &[vec![0]]).await?;
        client.expect([20, 11]).await?;
        client.method(1, [85, 10], &[vec![0]]).await?;
        client.expect([85, 11]).await?;
        Ok(client)
    }

    /// Returns once the broker has confirmed the message.
    pub(super) async fn publish(&mut self, exchange: &str, key: &[u8], properties: &[u8], body: &[u8]) -> Result<()> {
        self.method(1, [60, 40], &[vec![0, 0], short(exchange.as_bytes()), short(key), vec![1]]).await?;
        self.frame(2, 1, &[&[0, 60, 0, 0], &(body.len() as u64).to_be_bytes()[..], properties].concat()).await?;
        self.frame(3, 1, body).await?;
        self.expect([60, 80]).await
    }

    /// Takes a message, and gives its properties as they are on the wire.
    pub(super) async fn get_properties(&mut self, queue: &str) -> Result<Vec<u8>> {
        self.method(1, [60, 70], &[vec![0, 0], short(queue.as_bytes()), vec![1]]).await?;
        self.expect([60, 71]).await?;
        let header = self.read().await?;
        self.read().await?;
        Ok(header[12..].to_vec())
    }

    async fn method(&mut self, channel: u8, [class, method]: [u8; 2], arguments: &[Vec<u8>]) -> Result<()> {
        self.frame(1, channel, &[vec![0, class, 0, method], arguments.concat()].concat()).await
    }

    async fn frame(&mut self, kind: u8, channel: u8, payload: &[u8]) -> Result<()> {
        Ok(self.0.write_all(&[vec![kind, 0, channel], long(payload), vec![0xCE]].concat()).await?)
    }

    async fn expect(&mut self, [class, method]: [u8; 2]) -> Result<()> {
        let payload = self.read().await?;
        ensure!(payload.starts_with(&[0, class, 0, method]), "expected {class}/{method}: {}", payload.escape_ascii());
        Ok(())
    }

    async fn read(&mut self) -> Result<Vec<u8>> {
        self.0.read_exact(&mut [0; 3]).await?;
        let mut payload = vec![0; self.0.read_u32().await? as usize];
        self.0.read_exact(&mut payload).await?;
        self.0.read_u8().await?;
        Ok(payload)
    }
}
