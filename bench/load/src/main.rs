//! The load generator on its own.

use amqp_load::Load;
use clap::Parser;

/// Measures publish-to-ack throughput of an AMQP 0-9-1 broker on 127.0.0.1, as guest on the vhost "/"
#[derive(Parser)]
struct Options {
    /// The broker's port
    #[arg(long)]
    port: u16,
    /// How many times to run the load
    #[arg(long, default_value_t = 1)]
    rounds: u32,
    #[command(flatten)]
    load: Load,
}

fn main() -> anyhow::Result<()> {
    let Options { port, rounds, load } = Options::parse();
    for _ in 0..rounds {
        let run = load.run(port)?;
        let (count, seconds, cpu) = (load.count as f64, run.elapsed.as_secs_f64(), run.generator_cpu.as_secs_f64());
        println!(
            "{:.0} msg/s over {seconds:.2} s; the generator used {:.2} µs of CPU a message, {:.0}% of a core",
            count / seconds,
            cpu / count * 1e6,
            cpu / seconds * 100.0
        );
    }
    Ok(())
}
