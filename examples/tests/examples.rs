//! Runs every example, each on a broker or virtual host of its own.

use amqp_rabbit::test::{Rabbit, rabbit_test};

macro_rules! examples {
    ($($name:ident: $path:literal,)+) => {
        $(
            #[path = $path]
            #[expect(dead_code, reason = "its `main`")]
            mod $name;

            #[rabbit_test]
            async fn $name(rabbit: Rabbit) -> anyhow::Result<()> {
                $name::run(rabbit.config()).await
            }
        )+

        #[test]
        fn none_is_left_out() {
            let files = std::fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
            let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
            for file in files.filter(|file| file.ends_with(".rs")) {
                assert!([$($path),+].contains(&format!("../{file}").as_str()), "{file} is not run here");
                assert!(include_str!("../Cargo.toml").contains(&format!("\"{file}\"")), "{file} is not in Cargo.toml");
                assert!(include_str!("../README.md").contains(&format!("({file})")), "{file} is not in README.md");
            }
        }
    };
}

examples! {
    orders: "../orders.rs",
    hello_world: "../hello_world.rs",
    work_queues: "../work_queues.rs",
    fanout: "../fanout.rs",
    direct_routing: "../direct_routing.rs",
    topics: "../topics.rs",
    headers: "../headers.rs",
    rpc: "../rpc.rs",
    confirms_and_returns: "../confirms_and_returns.rs",
    manual_ack: "../manual_ack.rs",
    dead_letters: "../dead_letters.rs",
    delayed_exchange: "../delayed_exchange.rs",
    retry_and_replay: "../retry_and_replay.rs",
    handlers_by_type: "../handlers_by_type.rs",
    custom_converter: "../custom_converter.rs",
    axum_service: "../axum_service.rs",
    tracing: "../tracing.rs",
}
