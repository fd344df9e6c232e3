//! The cases of listeners. Most time the draining of a queue that was filled beforehand.

use crate::rig::{Cost, QUEUE, Rig, Seen, lock, queue_name, scatter, timed};
use amqp_rabbit::ByType;
use amqp_rabbit::prelude::*;
use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tokio::sync::Barrier;
use tokio::task::yield_now;

const MESSAGES: u64 = 50_000;

type Number = Payload<u64>;
type Log = State<Arc<Seen>>;

async fn note(Payload(number): Number, State(seen): Log) {
    seen.add(number);
}

/// Times listeners from their start until they have seen `count` numbers and the broker has every ack.
async fn drain_with(rig: &Rig, count: u64, listeners: Vec<Listener>) -> Result<Cost> {
    let seen = Seen::expecting(count);
    let listeners = listeners.into_iter().map(|listener| listener.auto_startup(false));
    let app = rig.app().state(seen.clone()).listeners(listeners).start().await?;
    let cost = timed(count, async {
        futures::future::try_join_all(app.listeners().iter().map(|listener| listener.start())).await?;
        seen.all().await?;
        Ok(rig.broker.wait_until_idle().await?)
    });
    let cost = cost.await?;
    app.shutdown().await?;
    Ok(cost)
}

async fn drain(rig: &Rig, count: u64, listener: Listener) -> Result<Cost> {
    rig.fill(count).await?;
    drain_with(rig, count, vec![listener.queues(QUEUE)]).await
}

pub async fn manual_ack(rig: Rig, held: u64) -> Result<Cost> {
    type Tokens = Arc<Mutex<Vec<Option<Acknowledgment>>>>;
    let handler = move |Payload(number): Number,
                        ack: Acknowledgment,
                        State(seen): Log,
                        State(tokens): State<Tokens>| async move {
        let mut due = {
            let mut tokens = lock(&tokens);
            tokens.push(Some(ack));
            if tokens.len() as u64 == held { std::mem::take(&mut *tokens) } else { Vec::new() }
        };
        for turn in 0..due.len() as u64 {
            if let Some(token) = due[scatter(turn, held) as usize].take() {
                token.ack().await?;
            }
        }
        seen.add(number);
        anyhow::Ok(())
    };
    drain(&rig, MESSAGES, Listener::new(handler).state(Tokens::default()).prefetch(u16::try_from(held)?)).await
}

pub async fn concurrency(rig: Rig, handlers: u64) -> Result<Cost> {
    let handler = move |Payload(number): Number, State(seen): Log, State(all_running): State<Arc<Barrier>>| async move {
        if number < handlers {
            all_running.wait().await;
        }
        yield_now().await;
        seen.add(number);
    };
    let listener = Listener::new(handler).state(Arc::new(Barrier::new(handlers as usize)));
    drain(&rig, MESSAGES, listener.concurrency(u16::try_from(handlers)?)).await
}

pub async fn many_keys(rig: Rig, keys: u64) -> Result<Cost> {
    in_order(rig, keys, 250).await
}

pub async fn hot_key(rig: Rig, waiting: u64) -> Result<Cost> {
    in_order(rig, 1, waiting).await
}

async fn in_order(rig: Rig, keys: u64, prefetch: u64) -> Result<Cost> {
    const HANDLERS: u16 = 10;
    let handler = move |Payload(number): Number, State(seen): Log, State(turns): State<Arc<[AtomicU64]>>| async move {
        yield_now().await;
        let is_its_turn = turns[(number % keys) as usize].fetch_add(1, Relaxed) == number / keys;
        // One that is out of order counts as a stranger, which fails the tally.
        seen.add(if is_its_turn { number } else { MESSAGES });
    };
    let turns: Arc<[AtomicU64]> = (0..keys).map(|_| AtomicU64::new(0)).collect();
    let listener = Listener::new(handler).state(turns).ordered_by(move |Payload(number): Number| number % keys);
    drain(&rig, MESSAGES, listener.concurrency(HANDLERS).prefetch(u16::try_from(prefetch)? / HANDLERS)).await
}

pub async fn batch(rig: Rig, size: u64) -> Result<Cost> {
    let handler = async |batch: Batch<Number>, State(seen): Log| batch.iter().for_each(|number| seen.add(number.0));
    drain(&rig, MESSAGES, Listener::new(handler).batch_size(u16::try_from(size)?)).await
}

pub async fn by_type(rig: Rig, types: u64) -> Result<Cost> {
    let type_of = |number: u64| format!("com.shop.Event{}", number % types);
    let handlers = (0..types).fold(ByType::new(), |handlers, own| {
        handlers.on(type_of(own), move |Payload(number): Number, State(seen): Log| async move {
            seen.add(number - number % types + own);
        })
    });
    rig.send(MESSAGES, |template, number| template.convert_and_send("", QUEUE, &number).type_id(type_of(number)))
        .await?;
    drain_with(&rig, MESSAGES, vec![Listener::new(handlers).queues(QUEUE)]).await
}

struct Counting(Arc<AtomicU64>);

#[async_trait]
impl Middleware for Counting {
    async fn handle(&self, _: Delivery<'_>, next: Next<'_>) -> HandlerResult {
        self.0.fetch_add(1, Relaxed);
        next.run().await
    }
}

pub async fn middleware(rig: Rig, layers: u64) -> Result<Cost> {
    const COUNT: u64 = 10_000;
    let passes = Arc::new(AtomicU64::new(0));
    let listener = (0..layers).fold(Listener::new(note), |listener, _| listener.middleware(Counting(passes.clone())));
    let Cost { wall, cpu } = drain(&rig, COUNT, listener).await?;
    ensure!(passes.load(Relaxed) == COUNT * layers, "a layer was skipped");
    Ok(Cost { wall: wall / layers as f64, cpu: cpu / layers as f64 })
}

pub async fn retry_and_park(rig: Rig, count: u64) -> Result<Cost> {
    fail_thrice(rig, count, RetryPolicy::attempts(3).backoff(Duration::ZERO, 1.0, Duration::ZERO)).await
}

pub async fn retry_later(rig: Rig, count: u64) -> Result<Cost> {
    fail_thrice(rig, count, RetryPolicy::attempts(1).then_later(2, Duration::from_millis(10))).await
}

async fn fail_thrice(rig: Rig, count: u64, policy: RetryPolicy) -> Result<Cost> {
    let handler = async |Payload(number): Number, info: DeliveryInfo, State(seen): Log| {
        if info.attempt == 3 {
            seen.add(number);
        }
        Err::<(), _>(HandlerError::retry("out of stock"))
    };
    let listener = Listener::new(handler).concurrency(50).retry(policy).breaker(CircuitBreaker::off());
    let cost = drain(&rig, count, listener).await?;
    let parked = rig.broker.queue(&format!("{QUEUE}.dlq")).await.map_or(0, |queue| queue.ready as u64);
    ensure!(parked == count, "{parked} of {count} messages were parked");
    Ok(cost)
}

fn one_for_each_queue(count: u64) -> impl Iterator<Item = Listener> {
    (0..count).map(|index| Listener::new(note).declare_queue(QueueBuilder::durable(queue_name(index)).build()))
}

async fn subscribe(rig: &Rig, listeners: u64) -> Result<RunningApp> {
    let app = rig.app().state(Seen::expecting(0)).listeners(one_for_each_queue(listeners)).start().await?;
    ensure!(rig.broker.consumers().await.len() as u64 == listeners, "a listener has not subscribed");
    Ok(app)
}

pub async fn start_and_stop(rig: Rig, listeners: u64) -> Result<Cost> {
    let cost = timed(listeners, async { Ok(subscribe(&rig, listeners).await?.shutdown().await?) }).await?;
    ensure!(rig.broker.consumers().await.is_empty(), "a listener has not stopped");
    Ok(cost)
}

pub async fn add(rig: Rig, listeners: u64) -> Result<Cost> {
    let app = subscribe(&rig, 0).await?;
    let cost = timed(listeners, async {
        for listener in one_for_each_queue(listeners) {
            app.add_listener(listener).await?;
        }
        Ok(())
    });
    let cost = cost.await?;
    ensure!(rig.broker.consumers().await.len() as u64 == listeners, "a listener has not subscribed");
    app.shutdown().await?;
    Ok(cost)
}

pub async fn busy(rig: Rig, listeners: u64) -> Result<Cost> {
    let seen = Seen::expecting(MESSAGES);
    let app = rig.app().state(seen.clone()).listeners(one_for_each_queue(listeners)).start().await?;
    let send =
        |template: &RabbitTemplate, number| template.convert_and_send("", queue_name(number % listeners), &number);
    let cost = timed(MESSAGES, async {
        rig.send(MESSAGES, send).await?;
        seen.all().await?;
        Ok(rig.broker.wait_until_idle().await?)
    });
    let cost = cost.await?;
    app.shutdown().await?;
    Ok(cost)
}

pub async fn idle(rig: Rig, listeners: u64) -> Result<Cost> {
    const SECONDS: u64 = 3;
    let app = subscribe(&rig, listeners).await?;
    // The tasks of the start are still ending, and lapin frees an earlier case's connections at their next heartbeat.
    tokio::time::sleep(Duration::from_secs(6)).await;
    let cost = timed(SECONDS, async {
        tokio::time::sleep(Duration::from_secs(SECONDS)).await;
        Ok(())
    });
    let cost = cost.await?;
    ensure!(app.health().ready, "the idle app is not ready");
    app.shutdown().await?;
    Ok(cost)
}
