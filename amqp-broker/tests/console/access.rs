//! Logins, other sites, bad input and the console's lifetime.

use amqp_broker::Broker;
use serde_json::json;

use crate::http::Bundled;

#[test]
fn the_api_needs_a_login_and_the_page_does_not() {
    let bundled = Bundled::start_with(Broker::builder().user("app", "pass:wörd").start());
    let (api, anonymous) = (&bundled.api, bundled.api.without("authorization"));
    for request in ["GET /api/overview", "GET /api/console/state", "PUT /api/queues/%2F/q", "GET /api/nothing"] {
        let answer = anonymous.call(request, "");
        assert_eq!((answer.status, answer.headers.contains_key("www-authenticate")), (401, true), "{request}");
        assert_eq!(api.login("guest", "wrong").call(request, "").status, 401);
        assert_eq!(api.header("authorization", "Basic !").call(request, "").status, 401);
    }
    assert_eq!(api.ok("GET /api/queues", ""), json!([]));
    assert_eq!(api.login("app", "pass:wörd").ok("GET /api/whoami", "")["name"], "app");
    let page = anonymous.call("GET /", "");
    assert_eq!(page.status, 200);
    assert!(page.headers["content-security-policy"].to_str().expect("text").contains("frame-ancestors 'none'"));
}

#[test]
fn every_asset_is_served() {
    let bundled = Bundled::start();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/console/assets")).expect("the assets") {
        let name = file.expect("a file").file_name().into_string().expect("a name");
        bundled.api.ok(&if name == "index.html" { "GET /".into() } else { format!("GET /assets/{name}") }, "");
    }
}

#[test]
fn requests_from_other_sites_are_refused() {
    let bundled = Bundled::start();
    let api = &bundled.api;
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:1"),
        ("origin", "null"),
    ] {
        assert_eq!(api.header(name, value).call("PUT /api/queues/%2F/q", "").status, 403, "{name}: {value}");
    }
    assert_eq!(api.ok("GET /api/queues", ""), json!([]));
    api.header("origin", &bundled.console.url()).ok("PUT /api/queues/%2F/q", "");
    api.header("sec-fetch-site", "same-origin").ok("DELETE /api/queues/%2F/q", "");
}

#[test]
fn guest_is_refused_under_a_name_that_another_site_could_own() {
    let bundled = Bundled::start_with(Broker::builder().user("app", "secret").start());
    let renamed = bundled.api.header("host", "broker.invalid");
    assert_eq!(renamed.call("GET /api/whoami", "").status, 401);
    renamed.login("app", "secret").ok("GET /api/whoami", "");
    for host in ["localhost:15672", "[::1]:15672"] {
        bundled.api.header("host", host).ok("GET /api/whoami", "");
    }
}

#[test]
fn bad_input_gets_a_reason() {
    let bundled = Bundled::start();
    let long = "n".repeat(256);
    for (request, body, reason) in [
        ("PUT /api/queues/%2F/q".into(), "{".into(), "line 1 column 1"),
        ("PUT /api/queues/%2F/q".into(), format!("{{\"arguments\":{{\"a\":{}", "[".repeat(10_000)), "recursion limit"),
        ("PUT /api/queues/%2F/%FF".into(), String::new(), "UTF-8"),
        (format!("PUT /api/queues/%2F/{long}"), String::new(), "255"),
        (format!("PUT /api/vhosts/{long}"), String::new(), "255"),
        ("GET /api/queues?page=1&use_regex=true&name=(".into(), String::new(), "parenthesis"),
        ("POST /api/control/advance".into(), json!({ "milliseconds": u64::MAX }).to_string(), "ten years"),
    ] {
        let answer = bundled.api.call(&request, body);
        assert_eq!(answer.status, 400, "{request}");
        assert!(answer.body["reason"].as_str().expect("a reason").contains(reason), "{answer:?}");
    }
}

#[test]
fn the_console_reports_a_stopped_broker_and_ends_when_dropped() {
    let Bundled { api, console, broker, runtime } = Bundled::start();
    let error = runtime.block_on(broker.console_on(console.addr())).expect_err("the port is taken");
    assert!(error.to_string().contains(&console.addr().to_string()), "{error}");
    drop(broker);
    assert_eq!(api.call("GET /api/overview", "").status, 503);
    let mut idle = std::net::TcpStream::connect(console.addr()).expect("the console listens");
    drop(console);
    assert!(matches!(std::io::Read::read(&mut idle, &mut [0]), Ok(0) | Err(_)));
}
