//! What a quorum queue does with bursts. These cannot be transcripts: they are too long, or depend on RabbitMQ's disk.

use crate::player::Player;
use crate::script::Step;
use crate::target::Target;

const MESSAGES: usize = 200;
/// RabbitMQ may just keep up with one burst.
const ATTEMPTS: usize = 10;

/// Plays a step, and waits for so many answers.
fn play(player: &mut Player<'_>, line: &str, answers: usize) -> Vec<String> {
    player.play(&Step { line: line.into(), answers: vec![String::new(); answers], ..Step::default() })
}

/// Declares the quorum queue `$q`, with messages numbered from 1.
fn fill(player: &mut Player<'_>, messages: usize) {
    play(player, "queue.declare $q durable {x-queue-type=quorum}", 0);
    play(player, "queue.bind $q amq.direct $q", 0);
    play(player, "confirm.select", 0);
    play(player, &format!("burst {messages} \"publish amq.direct $q #\""), messages);
}

/// Gets all messages of a quorum queue, plays `burst`, and gives the numbers of the messages that are then in the queue.
fn left_after(target: &Target, burst: &str) -> Vec<usize> {
    let mut player = Player::new(target);
    fill(&mut player, MESSAGES);
    for _ in 0..MESSAGES {
        play(&mut player, "2: get $q", 1);
    }
    play(&mut player, &format!("2: burst {MESSAGES} {burst}"), 0);
    // A queue that counts no consumer has dealt with every get of the closed channel.
    let settled = Step { line: "count $q".into(), answers: vec!["ready=… consumers=0".into()], ..Step::default() };
    player.play(&settled);
    let bodies = play(&mut player, "drain $q", 0).remove(0);
    bodies.split(' ').skip(1).map(|body| body.parse().expect("a number")).collect()
}

fn target() -> Target {
    Target::external().unwrap_or_else(Target::bundled)
}

#[test]
fn acks_beyond_the_first_33_can_be_lost_with_their_channel() {
    let target = target();
    let mut attempts = (0..ATTEMPTS).map(|_| left_after(&target, r#""ack #" channel.close"#));
    let back = attempts.find(|back| !back.is_empty()).expect("some messages come back");
    assert!(back.iter().all(|&number| number > 33), "{back:?}");
}

#[test]
fn a_get_after_the_acks_makes_them_safe() {
    assert_eq!(left_after(&target(), r#""ack #" "get $q" channel.close"#), [0; 0]);
}

#[test]
fn requeued_gets_beyond_the_first_33_lose_their_order() {
    let target = target();
    let mut attempts = (0..ATTEMPTS).map(|_| left_after(&target, r#""nack # requeue" channel.close"#));
    let back = attempts.find(|back| !back.is_sorted()).expect("some messages are out of order");
    assert_eq!(back[..33], Vec::from_iter(1..=33));
}

#[test]
fn a_consumer_with_no_prefetch_holds_at_most_2000() {
    let target = target();
    let mut player = Player::new(&target);
    fill(&mut player, 2001);
    assert_eq!(play(&mut player, "2: consume $q c", 2000).len(), 2000);
    assert_eq!(play(&mut player, "count $q", 0), ["ready=1 consumers=1"]);
}
