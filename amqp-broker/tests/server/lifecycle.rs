use std::io::ErrorKind;

use amqp_broker::{Broker, ControlError, QueueSpec};

use crate::client::{Client, Reply};
use crate::soon;

#[tokio::test]
async fn dropping_a_broker_closes_its_connections_and_ends_its_handles() {
    let broker = Broker::start().await.unwrap();
    assert!(broker.addr().ip().is_loopback());
    let (mut client, handle) = (Client::open(broker.addr()).await, broker.handle());
    let (waited, ()) =
        soon(async { tokio::join!(handle.wait_for_queue("never", |_| true), async { drop(broker) }) }).await;
    assert_eq!(waited, Err(ControlError::Stopped));
    assert_eq!([client.reply().await, client.reply().await], [Reply::ConnectionClose(320), Reply::Disconnected]);
    assert_eq!(handle.declare_queue(QueueSpec::new("late")).await, Err(ControlError::Stopped));
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let first = Broker::start().await.unwrap();
    let error = Broker::builder().listen(first.addr()).start().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&first.addr().to_string()));
    assert_eq!(Broker::builder().frame_max(4096).start().await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_broker_serves_while_its_caller_blocks() {
    let broker = Broker::start().await.unwrap();
    let mut socket = std::net::TcpStream::connect(broker.addr()).unwrap();
    let mut start = [0; 3];
    std::io::Write::write_all(&mut socket, b"AMQP\0\0\x09\x01").unwrap();
    std::io::Read::read_exact(&mut socket, &mut start).unwrap();
    assert_eq!(start, [1, 0, 0]);
}

/// Threads and descriptors are counted for a whole process, so this runs itself again, alone in one.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn two_hundred_brokers_leak_no_thread_or_socket() {
    const ALONE: &str = "AMQP_BROKER_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.arg("two_hundred_brokers").env(ALONE, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let count = |what: &str| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
    let (threads, descriptors) = (count("task"), count("fd"));
    let mut brokers = Vec::new();
    for number in 0..200 {
        let broker = Broker::start().await.unwrap();
        broker.declare_queue(QueueSpec::new(number.to_string())).await.unwrap();
        Client::consuming(broker.addr(), &number.to_string()).await;
        assert_eq!(broker.queues().await.len(), 1);
        brokers.push(broker);
    }
    assert_eq!(count("task"), threads + 200);
    drop(brokers);
    assert_eq!(count("fd"), descriptors);
    // The kernel lists a thread for a moment after it has been joined.
    soon(async {
        while count("task") != threads {
            tokio::task::yield_now().await;
        }
    })
    .await;
}
