//! Short runs against the bundled broker, with each kind of fault.

use std::process::Command;

/// The exit code and the report.
fn run(arguments: &str) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-chaos"));
    let output = command
        .args(["bundled", "--messages", "3000", "--faults", "10"])
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned())
}

fn figure(report: &str, name: &str) -> usize {
    let line = report.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    line.and_then(|figure| figure.parse().ok()).unwrap_or_else(|| panic!("no figure for {name} in\n{report}"))
}

#[test]
fn nothing_is_lost_under_faults() {
    let (code, report) = run("");
    assert_eq!(code, Some(0), "{report}");
    assert_eq!(figure(&report, "messages"), 3_000);
    for exercised in ["handled", "parked", "answered", "delayed or retried through the broker"] {
        assert!(figure(&report, exercised) > 0, "{report}");
    }
}

#[test]
fn the_faults_alone_expose_an_early_ack() {
    let (code, report) = run("--plain --ack-none");
    assert_eq!(code, Some(1), "{report}");
    assert!(figure(&report, "lost") > 0, "{report}");
    assert_eq!(figure(&report, "other failures"), 0, "{report}");
}

#[test]
fn the_same_run_passes_without_the_early_ack() {
    let (code, report) = run("--plain");
    assert_eq!(code, Some(0), "{report}");
    assert!(figure(&report, "handled") > 0, "{report}");
}
