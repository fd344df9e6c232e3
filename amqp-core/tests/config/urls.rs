use amqp_core::{Credentials, RabbitConfig, TlsSettings};

use crate::support::*;

#[test]
fn every_part_is_read_and_unescaped() {
    let url = "amqps://bj%C3%B6rn:p%40ss%2F@[::1]:5700/a%2Fb?heartbeat=3&connection_timeout=1500&channel_max=9\
               &frame_max=8192&auth_mechanism=EXTERNAL&cacertfile=/ca.pem&certfile=c.pem&keyfile=k.pem\
               &server_name_indication=rabbit&verify=verify_peer";
    let tls = TlsSettings::default().ca_file("/ca.pem").cert_file("c.pem").key_file("k.pem").server_name("rabbit");
    let expected = RabbitConfig::default().addresses([("::1", 5700)]).credentials("björn", "p@ss/").vhost("a/b");
    let expected = expected.heartbeat(secs(3)).connect_timeout(ms(1500)).channel_max(9).frame_max(8192);
    let config = RabbitConfig::from_url(url).unwrap();
    assert_eq!(described(&config), described(&expected.external_auth(true).tls(tls)));
    assert_eq!(addresses(&config), "[::1]:5700");
}

#[test]
fn missing_parts_take_the_defaults() {
    for url in ["amqp://", "amqp://localhost", "amqp://localhost/", "amqp://localhost//", " AMQP://localhost/%2f\n"] {
        assert_eq!(described(&RabbitConfig::from_url(url).unwrap()), described(&RabbitConfig::default()), "{url}");
    }
}

#[test]
fn amqps_means_tls_on_5671() {
    let config = RabbitConfig::from_url("amqps://rabbit").unwrap();
    assert_eq!(addresses(&config), "rabbit:5671");
    assert_eq!(config.connection.tls, Some(TlsSettings::default()));
}

#[test]
fn an_unescaped_at_sign_in_a_password_is_not_ambiguous() {
    let config = RabbitConfig::from_url("amqp://orders:p@ss@rabbit").unwrap();
    assert_eq!(config.connection.credentials, Credentials::new("orders", "p@ss"));
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for (url, cause) in [
        ("http://orders:s3cret@rabbit", "amqp://"),
        ("orders:s3cret@rabbit", "amqp://"),
        ("amqp://orders:s3cret@rabbit:70000", "port"),
        ("amqp://orders:12/s3cret@rabbit", "%2F"),
        ("amqp://orders:12?s3cret@rabbit", "%3F"),
        ("amqp://orders:s3cret#1@rabbit", "%23"),
        ("amqp://orders:s3cret%ff@rabbit", "%25"),
        ("amqp://orders:s3cret@one,two", "addresses"),
        ("amqp://rabbit?hartbeat=5", "`hartbeat`"),
        ("amqp://rabbit?password=s3cret", "`password`"),
        ("amqp://rabbit?cacertfile=ca.pem", "amqps://"),
        ("amqps://rabbit?verify=verify_none", "verify_peer"),
    ] {
        assert_refused(RabbitConfig::from_url(url), &[cause]);
    }
}
