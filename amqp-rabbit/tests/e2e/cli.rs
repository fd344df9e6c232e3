//! The `amqp-rabbit` command, run as a process.

mod check;
mod dead_letters;
mod delays;
mod publish;

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use amqp_rabbit::{prelude::*, test::*};
use serde_json::Value as Json;

/// How one run ended.
#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ended {
    /// The JSON output of a run that had to end with `code`.
    #[track_caller]
    fn json(&self, code: i32) -> Json {
        assert_eq!((self.code, &*self.stderr), (Some(code), ""), "{self:?}");
        let json: Json = serde_json::from_str(&self.stdout).unwrap();
        assert_eq!(json["ok"], code == 0, "{self:?}");
        json
    }

    #[track_caller]
    fn says(&self, code: i32, text: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(if code == 0 { &self.stdout } else { &self.stderr }.contains(text), "{text:?} is not in {self:?}");
    }
}

/// The command, with `url` as its only setting from the environment.
fn command(url: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-rabbit"));
    for (name, _) in std::env::vars_os() {
        if ["AMQP_", "SPRING_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("AMQP_URL", url).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

async fn finish(mut command: Command, input: &'static [u8]) -> Ended {
    let run = move || {
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    };
    let output = tokio::task::spawn_blocking(run).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ended { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

async fn run(url: &str, arguments: &[&str]) -> Ended {
    finish(command(url, arguments), b"").await
}

fn file(name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{name}", std::process::id()));
    std::fs::write(&path, contents).unwrap();
    path.display().to_string()
}

#[rabbit_test]
async fn help_lists_the_commands_and_the_exit_codes_of_the_manual(broker: Broker) {
    let help = run(&broker.url(), &["--help"]).await;
    ["check", "publish", "dead-letters", "delays", "--json"].iter().for_each(|word| help.says(0, word));
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli.md")).unwrap();
    for line in help.stdout.split_once("Exit codes:\n").unwrap().1.lines() {
        let (code, meaning) = line.trim().split_once("  ").unwrap();
        assert!(manual.contains(&format!("| {code} | {meaning} |")), "{line}");
    }
    run(&broker.url(), &["dead-letters", "replay", "--help"]).await.says(0, "--dry-run");
}

#[rabbit_test]
async fn bad_arguments_are_code_2_in_both_forms(broker: Broker) {
    run(&broker.url(), &["publish"]).await.says(2, "<ROUTING_KEY>");
    run(&broker.url(), &["check", "--url", &broker.url(), "--config", "a.yml"]).await.says(2, "not both");
    assert_eq!(run(&broker.url(), &["--json", "chek"]).await.json(2)["problem"], "usage");
}

#[rabbit_test]
async fn no_output_holds_the_password(broker: Broker) {
    let url = broker.url().replace(":guest", ":hunter2");
    let (flag, bad_port) = (format!("--uri={url}"), url.replace("/%2f", "x/"));
    let unescaped = url.replace("hunter2", "hunter2/#?");
    let config = file("password.yml", format!("amqp-rabbit:\n  url: [{url}\n"));
    let runs: [&[&str]; 10] = [
        &["--help"],
        &["check"],
        &["check", &url],
        &[&url],
        &["check", &flag],
        &["check", "--url", &bad_port],
        &["check", "--url", &unescaped],
        &["check", "--config", &url],
        &["check", "--config", &config],
        &["check", "--timeout", &url],
    ];
    for arguments in runs {
        for form in [&[][..], &["--json"]] {
            let ended = run(&url, &[arguments, form].concat()).await;
            assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
            assert!(matches!(ended.code, Some(0 | 2 | 5)) && ended.stdout.len() + ended.stderr.len() > 0, "{ended:?}");
        }
    }
}

#[rabbit_test]
async fn closed_output_changes_no_exit_code(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    let runs: [(&[&str], _); 5] = [
        (&["--help"], 0),
        (&["chek"], 2),
        (&["publish", "orders", "one"], 0),
        (&["publish", "nowhere", "one"], 6),
        (&["dead-letters", "list", "orders", "--json"], 0),
    ];
    for (arguments, code) in runs {
        let ((_, closed), mut command) =
            (std::io::pipe().map(|(reader, writer)| (drop(reader), writer))?, command(&rabbit.url(), arguments));
        command.stdout(closed.try_clone()?).stderr(closed);
        assert_eq!(finish(command, b"").await.code, Some(code), "{arguments:?}");
    }
    assert_eq!(rabbit.expect::<String>("orders").await, "one");
    Ok(())
}
