//! A few hundred seeds, and that a seed replays.

use std::num::NonZeroUsize;

use amqp_simulation::Survey;

#[test]
fn the_first_seeds_pass_every_check() {
    let survey = Survey::run(0..300, std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));
    assert!(survey.has_passed(), "{survey}");
}

#[test]
fn seeds_that_once_failed_pass() {
    let unseen_returns = [68_990, 8_252, 577, 5_122, 98_336, 17_132, 18_691, 23_940];
    let crashes =
        [27_183, 90_380, 21_644, 36_836, 43_553, 64_667, 35_370, 17_018, 48_510, 54_343, 19_362, 48_167, 74_956];
    let others = [93_719, 70_849, 47_145, 15_977, 16_328];
    let delays = [65_641, 73_707, 76_448, 2_043, 2_324, 4_622, 5_546, 7_458, 8_835];
    for seed in [&unseen_returns[..], &crashes, &delays, &others].concat() {
        let failures = amqp_simulation::run(seed).failures;
        assert!(failures.is_empty(), "seed {seed}: {}", failures[0]);
    }
}

#[test]
#[cfg_attr(not(tokio_unstable), ignore = "tokio's own choices can be seeded only with --cfg tokio_unstable")]
fn a_seed_always_tells_the_same_story() {
    for seed in 0..25 {
        let first = amqp_simulation::replay(seed);
        // Another thread has other hash keys, and has run nothing before.
        let second = std::thread::spawn(move || amqp_simulation::replay(seed)).join().unwrap();
        let stories = [&first, &second].map(|report| report.story.as_deref().unwrap().lines());
        let [first_lines, second_lines] = stories;
        let difference = first_lines.zip(second_lines).find(|(one, other)| one != other);
        assert_eq!(difference, None, "seed {seed}");
        assert!(first == second, "seed {seed}");

        let untold = amqp_simulation::run(seed);
        assert_eq!(untold.simulated, first.simulated, "telling the story of seed {seed} changes it");
        assert_eq!(untold.failures.len(), first.failures.len(), "telling the story of seed {seed} changes it");
    }
}

#[test]
fn a_story_can_be_narrowed_to_one_message() {
    let story = "A1 runs m1\nA1 runs m12\nFAULT: MemoryAlarm\nclient calls SendAll [m0, m1]\n";
    let expected = "A1 runs m1\nFAULT: MemoryAlarm\nclient calls SendAll [m0, m1]\n";
    assert_eq!(amqp_simulation::narrow(story, 1), expected);
}
