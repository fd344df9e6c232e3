//! The task that reads a socket. A confirm goes from here to its publisher without waking lapin's thread.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{io::AsyncReadExt, runtime::Handle, sync::mpsc};

use super::socket::{ReadHalf, SocketState};
use crate::wire::Inbound;

const READ_SIZE: usize = 64 * 1024;
/// How many reads may wait for lapin.
const READS_AHEAD: usize = 4;
const HEARTBEAT_FRAME: [u8; 8] = [8, 0, 0, 0, 0, 0, 0, 0xCE];
/// Well under the shortest heartbeat.
const SIGN_OF_LIFE: Duration = Duration::from_millis(200);

/// What lapin is to read, in pieces that are never empty.
pub(super) type Frames = mpsc::Receiver<io::Result<Vec<u8>>>;

/// On a `raw` connection lapin gets the bytes as they came.
pub(super) fn spawn(runtime: &Handle, socket: ReadHalf, state: Arc<SocketState>, raw: bool) -> Frames {
    let (to_lapin, frames) = mpsc::channel(READS_AHEAD);
    runtime.spawn(async move {
        tokio::select! {
            biased;
            read = read_to_end(socket, &state, raw, &to_lapin) => {
                if let Err(error) = read {
                    let _ = to_lapin.send(Err(error)).await;
                }
            }
            _ = state.ended() => {}
            () = to_lapin.closed() => {}
        }
    });
    frames
}

async fn read_to_end(
    mut socket: ReadHalf,
    state: &SocketState,
    raw: bool,
    to_lapin: &mpsc::Sender<io::Result<Vec<u8>>>,
) -> io::Result<()> {
    let (mut inbound, mut received, mut last_sign_of_life) = (Inbound::default(), Vec::new(), Instant::now());
    loop {
        received.reserve(READ_SIZE);
        if socket.read_buf(&mut received).await? == 0 {
            return Ok(());
        }
        let mut frames = Vec::with_capacity(received.len());
        if raw {
            frames.append(&mut received);
        } else {
            let used = inbound.rewrite(&received, &mut frames)?;
            received.drain(..used);
            state.mailboxes.deliver(&mut inbound.signals);
        }
        // A busy broker sends no heartbeats, and lapin sees none of its confirms, so it would call the broker dead.
        if frames.is_empty() && last_sign_of_life.elapsed() > SIGN_OF_LIFE {
            frames.extend_from_slice(&HEARTBEAT_FRAME);
            last_sign_of_life = Instant::now();
        }
        if !frames.is_empty() && to_lapin.send(Ok(frames)).await.is_err() {
            return Ok(());
        }
    }
}
