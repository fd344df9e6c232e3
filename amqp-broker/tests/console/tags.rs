//! What each tag lets a user do, and what lists show it.

use serde_json::{Value, json};

use crate::both::{Both, is_within};
use crate::http::eventually;

/// Each user, by the letter that stands for it in [`ROUTES`]. One with a capital has permissions in the virtual host.
const USERS: [(char, &str); 9] = [
    ('N', ""),
    ('M', "management"),
    ('m', "management"),
    ('P', "policymaker"),
    ('p', "policymaker"),
    ('O', "monitoring"),
    ('o', "monitoring"),
    ('A', "administrator"),
    ('a', "administrator"),
];

const ANYONE: &str = "MmPpOoAa";
const INSIDERS: &str = "MPOAa";
const ADMINISTRATORS: &str = "Aa";

/// Each request, who may make it, and what they get. Changes have no body or no object, so all can try the same one.
const ROUTES: &[(&str, &str, u16)] = &[
    ("GET /api/overview", ANYONE, 200),
    ("GET /api/whoami", ANYONE, 200),
    ("GET /api/cluster-name", ANYONE, 200),
    ("GET /api/health/checks/alarms", ANYONE, 200),
    ("GET /api/health/checks/virtual-hosts", ANYONE, 200),
    ("GET /api/connections", ANYONE, 200),
    ("GET /api/consumers/$", ANYONE, 200),
    ("GET /api/user-limits", ANYONE, 200),
    ("GET /api/queues/$", INSIDERS, 200),
    ("GET /api/queues/$/absent", INSIDERS, 404),
    ("GET /api/exchanges/$", INSIDERS, 200),
    ("GET /api/bindings/$", INSIDERS, 200),
    ("GET /api/vhosts/$/connections", INSIDERS, 200),
    ("GET /api/vhosts/$/channels", INSIDERS, 200),
    ("GET /api/policies/$", INSIDERS, 200),
    ("GET /api/operator-policies/$", INSIDERS, 200),
    ("GET /api/aliveness-test/$", "MPOA", 200),
    ("GET /api/vhost-limits/$", "MPOoAa", 200),
    ("GET /api/nodes", "OoAa", 200),
    ("GET /api/policies/$/absent", "PAa", 404),
    ("PUT /api/policies/$/p", "PAa", 400),
    ("DELETE /api/policies/$/absent", "PAa", 404),
    ("GET /api/parameters/vhost-limits/$", "PAa", 200),
    ("PUT /api/parameters/vhost-limits/$/limits", "PAa", 400),
    ("GET /api/global-parameters", "PpAa", 200),
    ("PUT /api/global-parameters/$", "PpAa", 400),
    ("PUT /api/cluster-name", ADMINISTRATORS, 400),
    ("PUT /api/operator-policies/$/p", ADMINISTRATORS, 400),
    ("PUT /api/vhost-limits/$/max-queues", ADMINISTRATORS, 400),
    ("PUT /api/user-limits/$-1/max-channels", ADMINISTRATORS, 400),
    ("GET /api/vhosts/$", ADMINISTRATORS, 200),
    ("DELETE /api/vhosts/$-absent", ADMINISTRATORS, 404),
    ("DELETE /api/vhosts/$/deletion/protection", ADMINISTRATORS, 204),
    ("GET /api/vhosts/$/permissions", ADMINISTRATORS, 200),
    ("GET /api/users", ADMINISTRATORS, 200),
    ("GET /api/users/$-1", ADMINISTRATORS, 200),
    ("PUT /api/users/$-1", ADMINISTRATORS, 400),
    ("POST /api/users/bulk-delete", ADMINISTRATORS, 400),
    ("GET /api/permissions", ADMINISTRATORS, 200),
    ("PUT /api/permissions/$/$-1", ADMINISTRATORS, 400),
    ("GET /api/topic-permissions", ADMINISTRATORS, 200),
    ("PUT /api/topic-permissions/$/$-1", ADMINISTRATORS, 400),
    ("GET /api/definitions/$", ADMINISTRATORS, 200),
    ("POST /api/definitions/$", ADMINISTRATORS, 204),
];

/// The same for routes that RabbitMQ lacks.
const OWN_ROUTES: &[(&str, &str, u16)] = &[
    ("GET /api/console/journeys/$", INSIDERS, 200),
    ("GET /api/console/messages/$/q", "MPOA", 200),
    ("POST /api/control/advance", ADMINISTRATORS, 400),
    ("POST /api/control/restart", ADMINISTRATORS, 204),
    ("PUT /api/control/alarm", ADMINISTRATORS, 204),
    ("DELETE /api/control/alarm", ADMINISTRATORS, 204),
    ("PUT /api/control/link", ADMINISTRATORS, 204),
    ("POST /api/control/tokens", ADMINISTRATORS, 400),
    ("DELETE /api/control/connections", ADMINISTRATORS, 204),
];

#[test]
fn each_route_lets_in_the_tags_that_it_should() {
    let both = Both::new();
    both.status("PUT /api/queues/$/q", json!({ "durable": true }), 201);
    for (number, (letter, tag)) in USERS.into_iter().enumerate() {
        both.add_user(&format!("$-{number}"), tag, letter.is_uppercase().then_some(".*"));
    }
    let shared = both.apis().flat_map(|api| ROUTES.iter().map(move |route| (api, route)));
    let own = OWN_ROUTES.iter().map(|route| (&both.bundled.api, route));
    let mut faults = Vec::new();
    for (api, &(request, allowed, status)) in shared.chain(own) {
        for (number, (letter, _)) in USERS.into_iter().enumerate() {
            let body = if request.starts_with('P') { json!({}) } else { Value::Null };
            let mut answered = 0;
            // RabbitMQ's health check fails while a virtual host of another test starts or stops.
            eventually(|| {
                answered = both.ask(api, &format!("$-{number}: {request}"), &body).status;
                if answered == 503 { Err(format!("{request} gives 503")) } else { Ok(()) }
            });
            if answered != if allowed.contains(letter) { status } else { 401 } {
                faults.push(format!("{request} by {letter} on port {}: {answered}", api.amqp.authority.port));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn lists_leave_out_the_virtual_hosts_that_a_user_may_not_enter() {
    let both = Both::new();
    both.status("PUT /api/vhosts/$-closed", json!({}), 201);
    for vhost in ["$", "$-closed"] {
        let policy = json!({ "pattern": "none", "definition": { "max-length": 1 } });
        both.status(&format!("PUT /api/queues/{vhost}/q"), json!({ "durable": true }), 201);
        both.status(&format!("PUT /api/policies/{vhost}/p"), policy, 201);
        both.status(&format!("PUT /api/vhost-limits/{vhost}/max-queues"), json!({ "value": 9 }), 204);
    }
    both.add_user("$-user", "management", Some(""));
    both.add_user("$-monitor", "monitoring", Some(""));
    for list in ["queues", "bindings", "policies", "vhost-limits"] {
        both.answers(&format!("$-user: GET /api/{list}?columns=vhost"), Value::Null, 200, json!([{ "vhost": "$" }]));
    }
    both.answers("$-user: GET /api/vhosts?columns=name", Value::Null, 200, json!([{ "name": "$" }]));
    both.answers("$-monitor: GET /api/policies?columns=vhost", Value::Null, 200, json!([{ "vhost": "$" }]));
    for api in both.apis() {
        let seen = |request| both.ask(api, request, &Value::Null).body.to_string();
        assert!(seen("$-monitor: GET /api/vhosts?columns=name").contains("$-closed"));
        assert!(seen("$-monitor: GET /api/overview").contains("\"listeners\""));
        assert!(!seen("$-user: GET /api/overview").contains("\"listeners\""));
    }
}

#[test]
fn a_user_with_no_virtual_host_sees_totals_of_zero() {
    let both = Both::new();
    both.add_user("$", "management", None);
    let totals = json!({ "object_totals": { "queues": 0, "exchanges": 0, "connections": 0, "channels": 0 } });
    for api in both.apis() {
        assert_eq!(is_within(&totals, &both.ask(api, "$: GET /api/overview", &Value::Null).body, &[]), Ok(()));
    }
}

#[test]
fn a_monitor_sees_the_connections_of_others_and_cannot_close_them() {
    let both = Both::new();
    both.add_user("$-owner", "management", Some(".*"));
    both.add_user("$-other", "management", Some(".*"));
    both.add_user("$-monitor", "monitoring", Some(""));
    let connections: Vec<_> = both.apis().map(|api| both.connect(api, "$-owner").expect("a connection")).collect();
    both.shows("/api/vhosts/$/connections?columns=user", json!([{ "user": "$-owner" }]));
    for (user, seen) in [("$-owner", 1), ("$-other", 0), ("$-monitor", 1)] {
        let request = format!("{user}: GET /api/vhosts/$/connections?columns=user");
        both.answers(&request, Value::Null, 200, json!(vec![json!({ "user": "$-owner" }); seen]));
    }
    both.gives("$-other: DELETE /api/connections/username/$-owner", 401);
    both.gives("$-monitor: DELETE /api/connections/username/$-owner", 401);
    both.gives("$-owner: DELETE /api/connections/username/$-owner", 204);
    for connection in connections {
        eventually(|| if connection.status().connected() { Err("still connected".into()) } else { Ok(()) });
    }
}
