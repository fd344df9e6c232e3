//! The clients under test, and their processes.

use crate::options::Choice;
use crate::programs::{cargo_binary, spring_jar};
use crate::scenario::Scenario;
use anyhow::{Context, Result};
use bench_harness::{Job, Report};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

/// A Rust client's name is also that of its binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    AmqpRabbit,
    Spring,
    LapinPlain,
    LapinTuned,
    AmqprsTuned,
    Ruststream,
}

impl Client {
    /// The ruststream contender makes its calls without confirms.
    pub fn takes_part_in(self, scenario: Scenario) -> bool {
        (self, scenario) != (Self::Ruststream, Scenario::ConfirmedRpc)
    }

    /// Clients that wait for a write at each message are several times slower, so they get a share of the messages
    /// that takes about as long.
    pub fn share_of(self, count: u64, scenario: Scenario) -> u64 {
        match (self, scenario) {
            (Self::LapinPlain | Self::Ruststream, Scenario::Listener | Scenario::Footprint) => count / 4,
            (Self::LapinPlain, Scenario::Pipelined) => count / 4,
            _ => count,
        }
    }
}

/// A client that is built and ready to run.
pub struct Contender {
    pub client: Client,
    program: PathBuf,
    /// The JVM, kept between runs so that it stays warm.
    warm: Option<Process>,
}

impl Contender {
    pub fn build(client: Client) -> Result<Self> {
        let program = if client == Client::Spring { spring_jar()? } else { cargo_binary("bench", &client.name())? };
        Ok(Self { client, program, warm: None })
    }

    pub fn needs_warm_up(&self) -> bool {
        self.client == Client::Spring
    }

    /// Runs a job in the kept JVM, or else in a new process.
    pub fn run(&mut self, job: &Job) -> Result<Report> {
        let mut process = self.warm.take().map_or_else(|| self.spawn(), Ok)?;
        let report = process.run(job)?;
        self.warm = self.needs_warm_up().then_some(process);
        Ok(report)
    }

    pub fn spawn(&self) -> Result<Process> {
        if self.client == Client::Spring {
            Process::spawn(Command::new("java").arg("-jar").arg(&self.program).arg("bench"))
        } else {
            Process::spawn(&mut Command::new(&self.program))
        }
    }
}

/// A contender's process. Dropping it ends it.
pub struct Process {
    child: Child,
    jobs: ChildStdin,
    reports: Receiver<String>,
}

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let (jobs, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes to the contender")?;
        let (sender, reports) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, jobs, reports })
    }

    pub fn run(&mut self, job: &Job) -> Result<Report> {
        writeln!(self.jobs, "{}", serde_json::to_string(job)?)?;
        // The slowest task handles a message in a millisecond, so only a lost message reaches this limit.
        let limit = Duration::from_secs(60) + Duration::from_millis(2 * job.total());
        let line = self.reports.recv_timeout(limit).context("the contender ended or hung without a report")?;
        serde_json::from_str(&line).with_context(|| format!("the contender printed {line}"))
    }

    /// The most memory that the process has had resident.
    pub fn peak_memory_kib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the kernel reports no peak memory")?.trim().parse()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
