//! `amqp-rabbit check`.

use std::net::{Ipv4Addr, SocketAddr};

use amqp_rabbit::test::*;
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpSocket},
};
use url::Url;

use super::{command, file, finish, run};

async fn finds(url: &str, code: i32, problem: &str, text: &str) {
    run(url, &["check"]).await.says(code, text);
    assert_eq!(run(url, &["check", "--json"]).await.json(code)["problem"], problem);
}

/// A port that answers every connection with these bytes.
async fn answering(answer: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                stream.write_all(answer).await?;
                if !answer.is_empty() {
                    stream.shutdown().await?;
                }
                copy(&mut stream, &mut sink()).await
            });
        }
    });
    address
}

/// Bound, so that nobody else can listen there.
fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[rabbit_test]
async fn the_url_comes_from_a_flag_the_environment_or_a_file(rabbit: Rabbit) {
    let (url, (_held, closed)) = (rabbit.url(), closed_port());
    run(&url, &["check"]).await.says(0, "ok: logged in");
    let json = run(&format!("amqp://{closed}"), &["--url", &url, "check", "--json"]).await.json(0);
    assert_eq!(json["vhost"], rabbit.config().connection.vhost);

    let config = file("application.yml", format!("spring:\n  rabbitmq:\n    addresses: {url}\n"));
    let mut from_file = command("", &["check", "--json", "--config", &config]);
    from_file.env_remove("AMQP_URL");
    assert_eq!(finish(from_file, b"").await.json(0)["nodes"][0]["address"], json["nodes"][0]["address"]);
}

#[rabbit_test]
async fn it_tells_a_wrong_login_from_a_wrong_vhost(rabbit: Rabbit) -> anyhow::Result<()> {
    let mut url = Url::parse(&rabbit.url())?;
    url.set_path("no-such-vhost");
    finds(url.as_str(), 5, "vhost", "but not virtual host 'no-such-vhost'").await;
    url.set_password(Some("wrong")).unwrap();
    finds(url.as_str(), 5, "login", "refused the login").await;
    Ok(())
}

#[rabbit_test]
async fn it_names_a_host_that_does_not_resolve() {
    // No DNS label may be this long, so the resolver fails without asking a server.
    finds(&format!("amqp://{}.invalid", "a".repeat(64)), 3, "dns", "cannot resolve the host name").await;
}

#[rabbit_test]
async fn it_names_a_port_that_is_closed_or_not_amqp(_: Broker) {
    let (_held, closed) = closed_port();
    finds(&format!("amqp://{closed}"), 3, "refused", "nothing listens at").await;
    let web = answering(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
    finds(&format!("amqp://{web}"), 3, "wrong_port", "is a web server").await;
    finds(&format!("amqp://{}", answering(b"SSH-2.0-x\r\n").await), 3, "wrong_port", "not in AMQP").await;
    finds(&format!("amqp://{}", answering(b"AMQP\0\x01\0\0").await), 3, "wrong_port", "another version").await;

    let silent = format!("amqp://{}", answering(b"").await);
    assert_eq!(run(&silent, &["check", "--json", "--timeout", "300ms"]).await.json(3)["problem"], "timeout");
}

#[cfg(feature = "tls")]
#[rabbit_test]
async fn it_names_each_mismatch_of_tls(broker: Broker) {
    finds(&format!("amqps://{}", broker.addr()), 4, "tls", "speaks AMQP without TLS").await;
    let handshake_failure = answering(&[21, 3, 3, 0, 2, 2, 40]).await;
    finds(&format!("amqp://{handshake_failure}"), 4, "tls", "expects TLS. Use amqps://").await;
    finds(&format!("amqps://{handshake_failure}?cacertfile=missing.pem"), 4, "tls", "missing.pem").await;
}

#[rabbit_test]
async fn each_node_is_checked_though_a_send_needs_only_one(broker: Broker) {
    let (_held, closed) = closed_port();
    let on_both = async |arguments| {
        let mut command = command("", arguments);
        command.env_remove("AMQP_URL").env("AMQP_RABBIT_ADDRESSES", format!("{closed},{}", broker.addr()));
        finish(command, b"").await
    };
    let json = on_both(&["check", "--json"]).await.json(3);
    assert_eq!((&json["nodes"][0]["problem"], &json["nodes"][1]["ok"]), (&"refused".into(), &true.into()));
    on_both(&["publish", "anywhere", "one", "--allow-unroutable"]).await.says(0, "sent");
}
