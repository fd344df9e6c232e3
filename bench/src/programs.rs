//! Builds the programs that a run needs.

use anyhow::{Context, Result, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn repository() -> &'static Path {
    let bench = Path::new(env!("CARGO_MANIFEST_DIR"));
    bench.parent().unwrap_or(bench)
}

/// Runs a command to its end and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "{command:?} failed with {}\n{printed}", output.status);
    Ok(printed)
}

/// Builds a binary of the workspace in `folder`, for release.
pub fn cargo_binary(folder: &str, name: &str) -> Result<PathBuf> {
    cargo_program(folder, &["build", "--release", "--bin", name], name)
}

/// Builds the test that the `rabbit-test` scenario times, for debug.
pub fn whole_test() -> Result<PathBuf> {
    cargo_program("bench/contenders/amqp-rabbit", &["test", "--no-run", "--test", "whole_test"], "whole_test")
}

fn cargo_program(folder: &str, arguments: &[&str], name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository().join(folder));
    cargo.args(arguments).arg("--message-format=json-render-diagnostics");
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().filter(|_| message["target"]["name"] == name).map(PathBuf::from)
    };
    output(&mut cargo)?.lines().find_map(executable).with_context(|| format!("cargo built no program {name}"))
}

/// Builds the Spring peer and unpacks it, as Spring Boot advises for a fast start.
pub fn spring_jar() -> Result<PathBuf> {
    eprintln!("Building peers/spring");
    let peer = repository().join("peers/spring");
    output(Command::new("mvn").current_dir(&peer).args(["--quiet", "--batch-mode", "package"]))?;
    let mut extract = Command::new("java");
    extract.current_dir(peer.join("target")).args(["-Djarmode=tools", "-jar", "spring-peer.jar"]);
    output(extract.args(["extract", "--force", "--destination", "extracted"]))?;
    Ok(peer.join("target/extracted/spring-peer.jar"))
}
