use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::client::{Client, Reply, method, short};

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-broker"));
    command.args(arguments);
    command
}

/// Leaves no broker behind a test that fails.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn help_says_that_nothing_is_stored() {
    let help = String::from_utf8(command(&["--help"]).output().unwrap().stdout).unwrap();
    for part in ["in memory", "--listen", "127.0.0.1:5672", "--user", "--vhost", "--profile"] {
        assert!(help.contains(part), "{part} is missing from {help}");
    }
}

#[test]
fn a_malformed_user_is_refused_without_being_shown() {
    let output = command(&["--listen", "127.0.0.1:0", "--user", "app=hunter2"]).output().unwrap();
    assert!(!output.status.success());
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "error: --user takes NAME:PASSWORD\n");
}

#[tokio::test]
async fn it_serves_with_its_flags_and_stops_cleanly_on_a_signal() {
    for signal in ["-TERM", "-INT"] {
        let flags = ["--listen", "127.0.0.1:0", "--user", "app:a:b", "--vhost", "orders", "--profile", "4.3"];
        let mut broker = Running(command(&flags).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let (mut output, mut line) = (BufReader::new(broker.0.stdout.take().unwrap()), String::new());
        output.read_line(&mut line).unwrap();
        let address = line.split_whitespace().last().unwrap().parse().unwrap();

        let mut client = Client::login(address, "app", "a:b", "orders").await.unwrap();
        let transient_queue = method(50, 10, &[&[0, 0], &short("work"), &[0; 5]]);
        assert_eq!(Client::open(address).await.ask(&transient_queue).await, Reply::ConnectionClose(541));

        let kill = format!("kill {signal} {}", broker.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(client.reply().await, Reply::ConnectionClose(320));
        assert!(broker.0.wait().unwrap().success());
    }
}
