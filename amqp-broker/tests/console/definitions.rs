//! Definitions files. `exported.json` is an export of RabbitMQ 4.2.5.

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use amqp_broker::{Broker, DefinitionsError, Message, QueueKind};
use serde_json::json;

use crate::http::{Api, Bundled};

const EXPORTED: &str = include_str!("exported.json");
const EXPORTED_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/exported.json");

#[tokio::test]
async fn an_export_of_rabbitmq_loads_also_as_windows_saves_it() {
    for text in [EXPORTED.to_owned(), format!("\u{feff}{}", EXPORTED.replace('\n', "\r\n"))] {
        let broker = Broker::start().await.unwrap();
        let skipped = broker.import_definitions(&text).await.unwrap();
        assert_eq!(skipped.len(), 2, "{skipped:?}");
        assert!(skipped[0].starts_with("policy \"limits\"") && skipped[1].contains("user \"audit\""), "{skipped:?}");
        assert_eq!(broker.import_definitions(&text).await.unwrap(), skipped);

        let shop = broker.vhost("shop");
        assert!(shop.publish(Message::new("orders", "order.placed", "")).await.unwrap());
        assert_eq!(shop.queue("placed").await.map(|queue| (queue.kind, queue.ready)), Some((QueueKind::Quorum, 1)));
        for (user, password, works) in
            [("app", "secret", true), ("audit", "sésame", true), ("app", "wrong", false), ("app", "", false)]
        {
            assert_eq!(
                broker.check_login(user, password, Ipv4Addr::LOCALHOST.into()).await,
                works,
                "{user}:{password}"
            );
        }
    }
}

#[tokio::test]
async fn a_user_may_have_a_plain_password_or_a_sha512_hash() {
    let broker = Broker::start().await.unwrap();
    let hash = "c2FsdJkBhH/4x2vV+0c7e9Lk9N3REDMqUqiI/WnesnZhOIXd84LlzxIQ7Q3s24AQrjmUMxqeBjnDyn6eixEN1Ql4znY=";
    let hashed =
        json!({ "name": "hashed", "password_hash": hash, "hashing_algorithm": "rabbit_password_hashing_sha512" });
    let users = json!({ "users": [{ "name": "plain", "password": "secret" }, hashed] });
    broker.import_definitions(users.to_string()).await.unwrap();
    for user in ["plain", "hashed"] {
        assert!(broker.check_login(user, "secret", Ipv4Addr::LOCALHOST.into()).await);
        assert!(!broker.check_login(user, hash, Ipv4Addr::LOCALHOST.into()).await);
    }
}

#[tokio::test]
async fn errors_name_the_entry_and_never_a_password() {
    let broker = Broker::start().await.unwrap();
    let import = async |json: serde_json::Value| broker.import_definitions(json.to_string()).await;
    assert!(import(json!({ "queues": [{ "durable": true }] })).await.unwrap_err().to_string().contains("`name`"));
    assert!(matches!(import(json!("text")).await, Err(DefinitionsError::Invalid(_))));
    let stream = import(json!({ "queues": [{ "name": "log", "type": "stream", "durable": true }] }))
        .await
        .unwrap_err()
        .to_string();
    assert!(stream.contains("queue \"log\"") && stream.contains("stream"), "{stream}");
    let homeless = import(json!({ "queues": [{ "name": "q", "vhost": "absent" }] })).await.unwrap_err().to_string();
    assert!(homeless.contains("vhost absent not found"), "{homeless}");
    let skipped = import(json!({ "users": [{ "name": "app", "password": 123_456 }] })).await.unwrap();
    assert!(skipped[0].contains("\"app\"") && !skipped[0].contains("123456"), "{skipped:?}");
}

#[test]
fn a_full_export_rebuilds_the_topology_and_holds_no_users() {
    let (first, second) = (Bundled::start(), Bundled::start());
    first.api.ok("POST /api/definitions", EXPORTED);
    let exported = first.api.ok("GET /api/definitions", "");
    assert_eq!((&exported["users"], &exported["queues"][0]["vhost"]), (&json!([]), &json!("shop")));
    second.api.ok("POST /api/definitions", &exported);
    assert_eq!(second.api.ok("GET /api/definitions", ""), exported);
}

fn binary(definitions: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-broker"));
    command.args(["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--definitions", definitions]);
    command
}

#[test]
fn the_binary_loads_a_file_and_serves_the_console() {
    let mut child = binary(EXPORTED_PATH).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let answer = std::panic::catch_unwind(move || {
        let url = lines.nth(1).unwrap().unwrap().rsplit(' ').next().unwrap().to_owned();
        Api::new(url, "amqp://app:secret@localhost").ok("GET /api/queues/shop/placed", "")
    });
    child.kill().unwrap();
    let warnings = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(answer.unwrap()["type"], "quorum");
    assert!(warnings.contains("policy \"limits\" is not applied"), "{warnings}");
}

#[test]
fn the_binary_stops_at_a_file_that_it_cannot_load() {
    for path in ["absent.json", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")] {
        let output = binary(path).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(path));
    }
}
