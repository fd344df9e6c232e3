//! Short runs against the bundled broker, with each brief kind of fault.

use std::process::Command;

/// The exit code and the report.
fn run(arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-chaos"));
    let output = command.args(["bundled", "--brief"]).args(arguments.split(' ')).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned())
}

fn figure(report: &str, name: &str) -> usize {
    let line = report.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    line.and_then(|figure| figure.parse().ok()).unwrap_or_else(|| panic!("no figure for {name} in\n{report}"))
}

#[test]
fn nothing_is_lost_under_faults() {
    let (code, report) = run("--messages 15000 --faults 46");
    assert_eq!(code, Some(0), "{report}");
    assert_eq!(figure(&report, "messages"), 15_000);
    for exercised in ["handled", "parked", "delayed or retried through the broker"] {
        assert!(figure(&report, exercised) > 0, "{report}");
    }
}

#[test]
fn ack_mode_none_is_caught_losing_messages() {
    let (code, report) = run("--messages 3000 --faults 23 --ack-none");
    assert_eq!(code, Some(1), "{report}");
    assert!(figure(&report, "lost") > 0, "{report}");
}
