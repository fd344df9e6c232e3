//! Definitions files. `exported.json` is from `rabbitmqctl export_definitions` on RabbitMQ 4.2.5.

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use amqp_broker::{
    Broker, DefinitionsError, Keep, Message, Permissions, Profile, QueueKind, Source, TopicPermissions, UserLimit,
    VhostLimit,
};
use serde_json::json;

use crate::http::{Api, Bundled};

const EXPORTED: &str = include_str!("exported.json");
const EXPORTED_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/exported.json");

#[tokio::test]
async fn an_export_of_rabbitmq_loads_also_as_windows_saves_it() {
    for text in [EXPORTED.to_owned(), format!("\u{feff}{}", EXPORTED.replace('\n', "\r\n"))] {
        let broker = Broker::start().await.unwrap();
        for _ in 0..2 {
            assert_eq!(broker.import_definitions(&text).await.unwrap(), [""; 0]);
        }

        let shop = broker.vhost("shop");
        assert!(shop.publish(Message::new("orders", "order.placed", "")).await.unwrap());
        assert_eq!(shop.queue("placed").await.map(|queue| (queue.kind, queue.ready)), Some((QueueKind::Quorum, 1)));
        for (user, password, works) in [
            ("app", "secret", true),
            ("audit", "sésame", true),
            ("legacy", "old secret", true),
            ("app", "wrong", false),
            ("app", "", false),
        ] {
            assert_eq!(
                broker.check_login(user, password, Ipv4Addr::LOCALHOST.into()).await,
                works,
                "{user}:{password}"
            );
        }
    }
}

#[tokio::test]
async fn an_export_applies_whole() {
    let broker = Broker::builder().definitions(EXPORTED).start().await.unwrap();
    let app = broker.user("app").await.unwrap();
    assert_eq!(app.limits, [(UserLimit::Connections, 20)].into());
    assert_eq!(app.topic_permissions["shop"], [TopicPermissions::on("orders").write(r"^order\.").read(".*")]);
    assert_eq!(
        broker.user("audit").await.unwrap().permissions,
        [("shop".into(), Permissions::none().read(".*"))].into()
    );
    assert_eq!(broker.user("legacy").await.unwrap().tags, ["monitoring"]);

    let shop = broker.vhost("shop");
    let info = shop.vhost_info().await;
    assert_eq!((&*info.description, info.default_queue_type), ("The web shop", QueueKind::Quorum));
    assert_eq!((info.tags, info.limits), (vec!["production".to_owned()], [(VhostLimit::Queues, 2)].into()));
    assert_eq!(shop.queue("log").await.unwrap().kind, QueueKind::Stream);
    let placed = shop.queue("placed").await.unwrap();
    let in_force = placed.settings.iter().map(|setting| (setting.key, setting.value.as_i64(), setting.source));
    let imposed = Source::OperatorPolicy;
    let expected = [
        ("delivery-limit", Some(5), Source::Argument),
        ("max-length", Some(500), imposed),
        ("overflow", None, imposed),
    ];
    assert_eq!(in_force.collect::<Vec<_>>(), expected);
    assert_eq!(placed.policy.as_deref(), Some("limits"));
}

#[tokio::test]
async fn the_export_of_one_virtual_host_brings_its_default_queue_type() {
    let file = json!({ "metadata": { "default_queue_type": "quorum" }, "queues": [{ "name": "q", "durable": true }] });
    let broker = Broker::builder().definitions(file.to_string()).start().await.unwrap();
    assert_eq!(broker.queue("q").await.unwrap().kind, QueueKind::Quorum);
}

#[tokio::test]
async fn an_export_does_not_undo_the_profile_s_default_queue_type() {
    let broker = Broker::builder().profile(Profile::Production).definitions(EXPORTED).start().await.unwrap();
    assert_eq!(broker.vhost_info().await.default_queue_type, QueueKind::Quorum);
    assert!(matches!(broker.warnings(), [warning] if warning.contains("profile")), "{:?}", broker.warnings());

    for (in_file, in_force) in [("stream", QueueKind::Stream), ("classic", QueueKind::Quorum)] {
        broker.import_definitions(json!({ "metadata": { "default_queue_type": in_file } }).to_string()).await.unwrap();
        assert_eq!(broker.vhost_info().await.default_queue_type, in_force);
    }
}

#[tokio::test]
async fn a_restart_keeps_the_topic_permissions_of_an_export() {
    let broker = Broker::builder().definitions(EXPORTED).start().await.unwrap();
    broker.restart(Keep::Nothing).await;
    assert_eq!(broker.user("app").await.unwrap().topic_permissions["shop"].len(), 1);
}

#[tokio::test]
async fn what_has_no_meaning_here_is_named_and_the_rest_applies() {
    let broker = Broker::start().await.unwrap();
    let file = json!({
        "parameters": [{ "component": "shovel", "name": "to-eu", "value": { "src-uri": "amqp://u:secret@eu" } }],
        "policies": [{ "name": "ha", "pattern": "", "definition": { "ha-mode": "all", "max-length": 7 } }],
        "queues": [{ "name": "logs", "durable": true }],
        "bindings": [{ "source": "amq.rabbitmq.log", "destination": "logs", "destination_type": "queue" }],
    });
    let left_out = broker.import_definitions(file.to_string()).await.unwrap().join("\n");
    assert!(["to-eu", "ha-", "amq.rabbitmq.log"].iter().all(|name| left_out.contains(name)), "{left_out}");
    assert!(!left_out.contains("secret"));
    assert_eq!(broker.queue("logs").await.unwrap().setting("max-length"), Some(&7i64.into()));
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
    let mistyped = json!({ "policies": [{ "name": "cap", "pattern": "", "definition": { "max-lenght": 1 } }] });
    let mistyped = import(mistyped).await.unwrap_err().to_string();
    assert!(mistyped.contains("policy \"cap\"") && mistyped.contains("max-lenght"), "{mistyped}");
    let homeless = import(json!({ "queues": [{ "name": "q", "vhost": "absent" }] })).await.unwrap_err().to_string();
    assert!(homeless.contains("vhost absent not found"), "{homeless}");
    let numeric = import(json!({ "users": [{ "name": "app", "password": 123_456 }] })).await.unwrap_err().to_string();
    assert!(numeric.contains("\"app\"") && !numeric.contains("123456"), "{numeric}");
}

#[test]
fn a_full_export_rebuilds_the_broker() {
    let (first, second) = (Bundled::start(), Bundled::start());
    first.api.ok("POST /api/definitions", EXPORTED);
    let exported = first.api.ok("GET /api/definitions", "");
    let original: serde_json::Value = serde_json::from_str(EXPORTED).unwrap();
    for list in ["users", "topic_permissions", "policies", "parameters", "bindings"] {
        assert_eq!(exported[list], original[list], "{list}");
    }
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
        Api::new(url, "amqp://guest:guest@localhost").ok("GET /api/queues/shop/placed", "")
    });
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(answer.unwrap()["operator_policy"], "cap");
}

#[test]
fn the_binary_stops_at_a_file_that_it_cannot_load() {
    for path in ["absent.json", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")] {
        let output = binary(path).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(path));
    }
}
