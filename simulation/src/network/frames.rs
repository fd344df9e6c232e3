//! Reads and writes control's frames, by `amq-protocol`.

use std::fmt::Display;

use amq_protocol::frame::{AMQPFrame, gen_frame, parse_frame};
use amqp_transport::BrokerError;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// A frame's type, channel and size.
const START_SIZE: usize = 7;

pub(super) async fn read(pipe: &mut (impl AsyncRead + Unpin)) -> Result<AMQPFrame, BrokerError> {
    let mut start = [0; START_SIZE];
    pipe.read_exact(&mut start).await.map_err(disconnected)?;
    let [_, _, _, size @ ..] = start;

    // One more byte ends the frame.
    let mut bytes = start.to_vec();
    bytes.resize(START_SIZE + u32::from_be_bytes(size) as usize + 1, 0);
    pipe.read_exact(&mut bytes[START_SIZE..]).await.map_err(disconnected)?;
    let (_, frame) = parse_frame(&bytes[..]).expect("the broker writes whole frames");
    Ok(frame)
}

pub(super) async fn write(pipe: &mut (impl AsyncWrite + Unpin), frame: AMQPFrame) -> Result<(), BrokerError> {
    let (bytes, _) = gen_frame(&frame)(Vec::new().into()).expect("a control frame can be written").into_inner();
    pipe.write_all(&bytes).await.map_err(disconnected)
}

pub(super) fn disconnected(cause: impl Display) -> BrokerError {
    BrokerError::Disconnected(cause.to_string())
}
