//! The lines of JSON between the harness and the app under test.

use std::{
    io::Write,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

/// To the app. The end of its input shuts it down.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Send the messages below this number.
    SendUpTo(usize),
    TellStatus,
}

/// From the app. Times are microseconds since the Unix epoch.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Sent {
        number: usize,
        outcome: Outcome,
        took_ms: u64,
    },
    /// The message must not be handled before this time.
    Due {
        number: usize,
        at: u64,
    },
    /// A handler is about to succeed. `fresh` is a first attempt at a delivery with no mark of being a repeat: it is
    /// neither redelivered nor a quorum queue's renewed copy.
    Handled {
        number: usize,
        at: u64,
        fresh: bool,
        /// Whether it has the id that it was sent with.
        has_its_id: bool,
        is_renewed: bool,
    },
    /// A reply to this message has arrived.
    Replied {
        number: usize,
        id: Option<String>,
    },
    /// A panic that is not in the script, or an error that no fault explains.
    Surprise(String),
    Status(Status),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Confirmed,
    Unknown,
    Nacked,
    NotSent,
    /// Returned, or refused by the broker.
    NoRoute,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    /// The queues that the app says it is not consuming.
    pub(crate) unsubscribed: Vec<String>,
    /// The deliveries that are not settled.
    pub(crate) in_flight: usize,
    /// The handlers that are at work. With ack mode none, their deliveries are settled already.
    pub(crate) working: usize,
    pub(crate) tasks: u64,
    /// The bytes that are allocated and not freed.
    pub(crate) heap: u64,
}

impl Note {
    /// In the pipe when this returns, so SIGKILL cannot lose a note whose message was acked.
    pub(crate) fn tell(&self) {
        if write_line(std::io::stdout().lock(), self).is_err() {
            // The harness is gone.
            std::process::exit(2);
        }
    }
}

pub(crate) fn write_line(mut pipe: impl Write, value: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    pipe.write_all(&line)
}

pub(crate) fn time_in(delay: Duration) -> u64 {
    (SystemTime::now() + delay).duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}
