//! Passes one connection's bytes on unchanged, and tells which queues and exchanges the client declares.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, split};

use super::shared_vhost::Made;
use crate::Destination;

const METHOD_FRAME: u8 = 1;

pub(super) async fn relay(
    client: impl AsyncRead + AsyncWrite,
    broker: impl AsyncRead + AsyncWrite,
    made: &Made,
) -> io::Result<()> {
    let ((from_client, mut to_client), (mut from_broker, to_broker)) = (split(client), split(broker));
    tokio::select! {
        ended = pass_frames(BufReader::new(from_client), BufWriter::new(to_broker), made) => ended,
        ended = tokio::io::copy(&mut from_broker, &mut to_client) => ended.map(drop),
    }
}

async fn pass_frames(
    mut client: BufReader<impl AsyncRead + Unpin>,
    mut broker: impl AsyncWrite + Unpin,
    made: &Made,
) -> io::Result<()> {
    let mut protocol_header = [0; 8];
    client.read_exact(&mut protocol_header).await?;
    broker.write_all(&protocol_header).await?;
    let mut payload = Vec::new();
    loop {
        if client.buffer().is_empty() {
            broker.flush().await?;
            if client.fill_buf().await?.is_empty() {
                return Ok(());
            }
        }
        let mut header = [0; 7];
        client.read_exact(&mut header).await?;
        let [kind, _, _, size @ ..] = header;
        payload.clear();
        // One more byte ends the frame.
        (&mut client).take(u64::from(u32::from_be_bytes(size)) + 1).read_to_end(&mut payload).await?;
        if let Some(declared) = declared_by(&payload).filter(|_| kind == METHOD_FRAME) {
            made.note(declared).await;
        }
        broker.write_all(&header).await?;
        broker.write_all(&payload).await?;
    }
}

/// Both `exchange.declare` (40, 10) and `queue.declare` (50, 10) start with two reserved bytes and the name.
fn declared_by(method: &[u8]) -> Option<Destination> {
    let [0, class @ (40 | 50), 0, 10, _, _, length @ 1..=255, rest @ ..] = method else { return None };
    let name = str::from_utf8(rest.get(..usize::from(*length))?).ok()?.to_owned();
    Some(if *class == 40 { Destination::Exchange(name) } else { Destination::Queue(name) })
}
