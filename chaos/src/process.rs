//! The app under test, seen from the harness.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread::JoinHandle,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::timeout};

use crate::{
    ledger::Ledger,
    protocol::{Note, Order, Status, write_line},
    script::Script,
};

/// Longer than the app's own limits on starting and on shutting down.
const PATIENCE: Duration = Duration::from_secs(90);

/// Dropping it kills the process with SIGKILL, and waits until its last notes are in the ledger.
pub(crate) struct Process {
    child: Child,
    statuses: mpsc::UnboundedReceiver<Status>,
    reader: Option<JoinHandle<()>>,
}

impl Process {
    /// Returns once its listeners have started.
    pub(crate) async fn start(script: &Script, ledger: Arc<Mutex<Ledger>>) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["service", &serde_json::to_string(script)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (pid, notes) = (child.id(), BufReader::new(child.stdout.take().context("no pipe")?));
        let (forward, statuses) = mpsc::unbounded_channel();
        let reader = std::thread::spawn(move || {
            for line in notes.lines().map_while(Result::ok) {
                match serde_json::from_str(&line).unwrap_or(Note::Surprise(line)) {
                    Note::Status(status) => drop(forward.send(status)),
                    note => ledger.lock().enter(pid, note),
                }
            }
        });
        let mut process = Self { child, statuses, reader: Some(reader) };
        process.status().await?;
        Ok(process)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn order(&mut self, order: &Order) -> Result<()> {
        write_line(self.child.stdin.as_mut().context("the app is stopped")?, order).context("the app has exited")
    }

    pub(crate) async fn status(&mut self) -> Result<Status> {
        self.order(&Order::TellStatus)?;
        timeout(PATIENCE, self.statuses.recv()).await.context("the app does not answer")?.context("the app has exited")
    }

    pub(crate) async fn shut_down(mut self) -> Result<()> {
        drop(self.child.stdin.take());
        let closed = async { while self.statuses.recv().await.is_some() {} };
        timeout(PATIENCE, closed).await.context("the app does not shut down")?;
        let exit = self.child.wait()?;
        ensure!(exit.success(), "the app's shutdown ended with {exit}");
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        let _ = self.reader.take().map(JoinHandle::join);
    }
}
