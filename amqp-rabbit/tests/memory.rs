//! What a connection keeps as it ages. The heap is the whole process's, so this is a program of its own with one test.

use std::alloc::System;

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: usize = 100_000;
const CALLS_PER_ROUND: usize = 4;
const WINDOWS: usize = 10;

fn live_bytes() -> usize {
    let heap = HEAP.stats();
    heap.bytes_allocated.saturating_sub(heap.bytes_deallocated)
}

#[rabbit_test(timeout = Duration::from_secs(600))]
async fn the_heap_is_flat_over_100_000_topology_calls_on_one_connection(rabbit: Rabbit) -> Result<()> {
    let template = RabbitTemplate::connect(rabbit.config()).await?;
    let (admin, mut events) = (template.admin(), template.events());
    let topology = Topology::new()
        .with(ExchangeBuilder::fanout("orders"))
        .with(QueueBuilder::durable("orders"))
        .with(BindingBuilder::bind("orders").to("orders"));

    // A channel holds more until it is replaced, so the least of a window is what has been kept for good.
    let mut kept = [usize::MAX; WINDOWS];
    for least in &mut kept {
        for _ in 0..CALLS / CALLS_PER_ROUND / WINDOWS {
            admin.declare(topology.clone()).await?;
            admin.queue_info("orders").await?;
            *least = live_bytes().min(*least);
        }
    }

    println!("live bytes in each tenth: {kept:?}");
    // One byte kept for each call would be 80,000.
    assert!(kept[WINDOWS - 1] < kept[1] + 32 * 1024, "{kept:?}");
    while let Some(Some(event)) = futures::FutureExt::now_or_never(events.recv()) {
        assert!(!matches!(event, Event::Disconnected { .. }), "{event:?}");
    }
    Ok(())
}
