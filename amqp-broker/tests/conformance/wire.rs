//! A blocking socket that sends any bytes and reads whole methods with their content.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic};
use amq_protocol::uri::AMQPUri;

pub(crate) enum Incoming {
    Method { channel: u16, method: AMQPClass, content: Option<Box<(BasicProperties, Vec<u8>)>> },
    Heartbeat,
    ProtocolHeader(Vec<u8>),
    Disconnected,
    Silence,
}

pub(crate) struct Wire {
    socket: BufReader<TcpStream>,
    pub(crate) frame_max: usize,
}

impl Wire {
    pub(crate) fn connect(uri: &AMQPUri) -> Self {
        let socket = TcpStream::connect((uri.authority.host.as_str(), uri.authority.port)).expect("the broker listens");
        socket.set_nodelay(true).expect("a TCP socket");
        Self { socket: BufReader::new(socket), frame_max: 131_072 }
    }

    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) {
        // The broker may hang up on bad input before it has read all of it. The next read reports that.
        let _ = self.socket.get_mut().write_all(bytes);
    }

    pub(crate) fn send(&mut self, frames: &[AMQPFrame]) {
        let encode = |frame| gen_frame(frame)(WriteContext::from(Vec::new())).expect("a valid frame").write;
        self.send_bytes(&frames.iter().map(encode).collect::<Vec<_>>().concat());
    }

    pub(crate) fn send_method(&mut self, channel: u16, method: AMQPClass) {
        self.send(&[AMQPFrame::Method(channel, method)]);
    }

    pub(crate) fn receive(&mut self, patience: Duration) -> Incoming {
        self.socket.get_ref().set_read_timeout(Some(patience)).expect("a TCP socket");
        self.try_receive().unwrap_or_else(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Incoming::Silence,
            _ => Incoming::Disconnected,
        })
    }

    fn try_receive(&mut self) -> io::Result<Incoming> {
        use basic::AMQPMethod::{Deliver, GetOk, Return};
        let bytes = self.read_frame()?;
        if bytes.starts_with(b"AMQP") {
            return Ok(Incoming::ProtocolHeader(bytes));
        }
        Ok(match decode(&bytes) {
            AMQPFrame::Heartbeat => Incoming::Heartbeat,
            AMQPFrame::Method(channel, method @ AMQPClass::Basic(Deliver(_) | GetOk(_) | Return(_))) => {
                Incoming::Method { channel, method, content: Some(Box::new(self.read_content()?)) }
            }
            AMQPFrame::Method(channel, method) => Incoming::Method { channel, method, content: None },
            other => panic!("the broker sent {other:?} outside a message"),
        })
    }

    fn read_content(&mut self) -> io::Result<(BasicProperties, Vec<u8>)> {
        let AMQPFrame::Header(_, header) = decode(&self.read_frame()?) else { panic!("expected a content header") };
        let mut body = Vec::new();
        while (body.len() as u64) < header.body_size {
            let AMQPFrame::Body(_, chunk) = decode(&self.read_frame()?) else { panic!("expected a content body") };
            assert!(chunk.len() + FRAME_OVERHEAD <= self.frame_max, "a body frame exceeds the negotiated size");
            body.extend(chunk);
        }
        Ok((header.properties, body))
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut frame = vec![0; FRAME_HEADER_SIZE];
        self.socket.read_exact(&mut frame)?;
        let size =
            if frame.starts_with(b"AMQP") { 0 } else { u32::from_be_bytes([frame[3], frame[4], frame[5], frame[6]]) };
        frame.resize(size as usize + FRAME_OVERHEAD, 0);
        self.socket.read_exact(&mut frame[FRAME_HEADER_SIZE..])?;
        Ok(frame)
    }
}

fn decode(bytes: &[u8]) -> AMQPFrame {
    parse_frame(bytes).unwrap_or_else(|error| panic!("the broker sent a malformed frame: {error:?}")).1
}
