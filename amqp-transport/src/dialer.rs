//! A connection with no socket, thread or wall clock, for a simulation.
//!
//! A [`Dialer`] in [`OpenOptions::dialer`] takes the place of TCP and of lapin. All the rest is the code that any
//! connection runs. It then runs on the caller's runtime alone and reads tokio's clock, so a paused runtime can drive
//! it. Such a connection does not outlive a stall of that runtime, has no TLS, and offers no raw channel.

use std::{fmt, io, time::Duration};

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

pub use crate::control::{Answer, Control, ControlChannel, Pipe};
use crate::{Address, BrokerError, OpenOptions};

/// Reaches a broker and logs in. Either future is dropped at the `connect_timeout`.
pub trait Dialer: fmt::Debug + Send + Sync {
    /// Opens a stream to the broker at `address`.
    fn dial<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;

    /// Makes the AMQP handshake through `pipe`, from the protocol header to `connection.open-ok`.
    fn log_in<'a>(&'a self, pipe: Pipe, options: &'a OpenOptions) -> BoxFuture<'a, Result<LoggedIn, BrokerError>>;
}

/// What a [`Dialer`] gives in place of a socket.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The result of a handshake.
pub struct LoggedIn {
    /// It keeps the pipe, and sends the heartbeats.
    pub control: Box<dyn Control>,
    /// The agreed size of the largest frame, in bytes.
    pub frame_max: usize,
    /// The agreed heartbeat.
    pub heartbeat: Duration,
}
