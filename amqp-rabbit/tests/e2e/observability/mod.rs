//! Health, events, logs, spans and metrics.

mod health;
mod logs;
mod meters;
mod spans;
#[cfg(feature = "opentelemetry")]
mod trace_context;

use crate::listening::support::test_command;

/// A subscriber or a recorder serves a whole process, so a test that installs one needs a process of its own.
///
/// Returns `true` once the test has passed there, and `false` in that process.
fn passed_alone(module_path: &str, test: &str) -> bool {
    const ALONE: &str = "E2E_TEST_RUNS_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return false;
    }
    let output = test_command(module_path, test).env(ALONE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("test result: ok. 1 passed"), "{printed}");
    true
}
