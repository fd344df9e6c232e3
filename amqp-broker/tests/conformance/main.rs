//! Holds the bundled broker to RabbitMQ's behaviour. `README.md` beside this file explains the scenario format.

mod bursts;
mod client;
mod describe;
mod differential;
mod encode;
mod names;
mod operator;
mod player;
mod script;
mod syntax;
mod target;
mod wire;

use std::path::Path;
use std::{env, fs, thread};

use player::Player;
use script::Scenario;
use target::Target;

macro_rules! areas {
    ($($area:ident),* $(,)?) => {
        $(#[test] fn $area() { run_area(stringify!($area)); })*

        #[test]
        fn every_scenario_file_is_run() {
            let files = fs::read_dir(scenario_folder()).expect("the scenario folder").count();
            assert_eq!(files, [$(stringify!($area)),*].len());
        }
    };
}

areas![
    acknowledgements,
    arguments,
    bindings,
    confirms,
    connections,
    consumers,
    dead_letters,
    default_queue_type,
    delayed_exchange,
    direct_reply_to,
    exchanges,
    expiry,
    frames,
    headers_routing,
    length_limits,
    limits,
    messages,
    permissions,
    policies,
    prefetch,
    priorities,
    queues,
    quorum_queues,
    routing,
    streams,
    tokens,
    transactions,
];

fn scenario_folder() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance/scenarios")
}

fn run_area(area: &str) {
    let path = scenario_folder().join(area).with_extension("txt");
    let mut scenarios = Scenario::parse_all(&fs::read_to_string(&path).expect("the scenario file"));
    assert!(!scenarios.is_empty());
    let is_recording = env::var_os("CONFORMANCE_RECORD").is_some();
    let filter = env::var("CONFORMANCE_ONLY").unwrap_or_default();
    let failures: Vec<String> = thread::scope(|scope| {
        let chosen = scenarios.iter_mut().filter(|scenario| scenario.title.contains(&filter));
        let runs: Vec<_> = chosen.map(|scenario| scope.spawn(move || run(scenario, is_recording))).collect();
        runs.into_iter().filter_map(|run| run.join().expect("the scenario is well formed").err()).collect()
    });
    if is_recording {
        let text = scenarios.iter().map(Scenario::to_string).collect::<Vec<_>>().join("\n");
        fs::write(path, text).expect("the scenario file is writable");
    }
    assert!(
        failures.is_empty(),
        "{} of {} scenarios differ\n\n{}",
        failures.len(),
        scenarios.len(),
        failures.join("\n")
    );
}

fn run(scenario: &mut Scenario, is_recording: bool) -> Result<(), String> {
    let external = match scenario {
        _ if scenario.is_bundled_only() => None,
        _ if scenario.needs_tokens() => Target::external_with_tokens(),
        _ => Target::external(),
    };
    if !is_recording {
        return Player::new(&external.unwrap_or_else(Target::bundled)).check(scenario);
    }
    if !scenario.is_bundled_only() {
        Player::new(&external.expect("answers are recorded from RabbitMQ")).record(scenario);
    }
    Ok(())
}
