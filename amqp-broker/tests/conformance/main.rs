//! Holds the bundled broker to RabbitMQ's behaviour. `README.md` beside this file explains the scenario format.

mod client;
mod describe;
mod differential;
mod encode;
mod names;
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
    delayed_exchange,
    direct_reply_to,
    exchanges,
    expiry,
    frames,
    headers_routing,
    length_limits,
    messages,
    prefetch,
    priorities,
    queues,
    quorum_queues,
    routing,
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
    if !is_recording {
        let external = Target::external().filter(|_| !scenario.is_bundled_only());
        return Player::new(&external.unwrap_or_else(Target::bundled)).check(scenario);
    }
    if !scenario.is_bundled_only() {
        Player::new(&Target::external().expect("answers are recorded from the RabbitMQ at AMQP_TEST_URL"))
            .record(scenario);
    }
    Ok(())
}
