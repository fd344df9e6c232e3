//! Dry runs.

use super::*;

impl Rig {
    /// Expects a dry run, and has the broker refuse the exchange `missing` and bodies over `limit`. Returns the samples
    /// as `exchange:size`.
    #[track_caller]
    pub(super) fn dry_run(&mut self, limit: usize, meanwhile: impl FnOnce(&mut Self)) -> Vec<String> {
        let Some(Request::DryRun { samples, .. }) = self.advance() else { panic!("no dry run") };
        meanwhile(self);
        let mut names = Vec::new();
        let mut verdicts = Vec::new();
        for sample in samples {
            let (exchange, size) = (sample.publication.exchange(), sample.publication.body().len());
            names.push(format!("{exchange}:{size}"));
            let verdict = match exchange {
                _ if size > limit => Err(BrokerError::too_large(size, limit)),
                "missing" => Err(BrokerError::Refused { code: 404, text: "NOT_FOUND - no exchange 'missing'".into() }),
                _ => Ok(()),
            };
            verdicts.push((sample, verdict));
        }
        self.engine.on_answer(Answer::DryRun(verdicts), self.now);
        names
    }
}

#[test]
fn one_dry_run_proves_all_that_waits_and_nothing_waits_for_a_confirm() {
    let mut rig = Rig::new(None);
    rig.send("known", "a");
    for (exchange, key) in [("one", "b"), ("missing", "c"), ("two", "d"), ("one", "e"), ("missing", "f")] {
        rig.send(exchange, key);
    }
    rig.send_message("known", "g", &Message::new(vec![0; 700]));
    rig.send_message("known", "h", &Message::new(vec![0; 800]));

    assert_eq!(rig.dry_run(usize::MAX, |_| ()), ["one:0", "missing:0", "two:0", "known:4996"]);
    rig.send_message("known", "i", &Message::new(vec![0; 900]));
    assert_eq!(rig.writes(), ["1:a", "1:b", "1:d", "1:e", "1:g", "1:h", "1:i"]);
    assert_eq!(rig.outcomes()[..6], ["open", "open", "refused", "open", "open", "refused"]);
}

#[test]
fn a_sample_that_is_too_large_shows_the_limit() {
    let mut rig = Rig::new(None);
    for (key, size) in [("a", 1499), ("b", 1501), ("c", 1500)] {
        rig.send_message("known", key, &Message::new(vec![0; size]));
    }
    rig.dry_run(1500, |_| ());
    assert_eq!(rig.writes(), ["1:a", "1:c"]);
    assert_eq!(rig.outcomes(), ["open", "refused", "open"]);
}

#[test]
fn a_refused_sample_says_nothing_of_a_send_that_came_after_it() {
    let mut rig = Rig::new(None);
    rig.send("missing", "a");
    rig.send("new", "b");
    rig.dry_run(usize::MAX, |rig| rig.send("missing", "after its declaration"));
    assert_eq!(rig.outcomes(), ["refused", "open", "open"]);
}

#[test]
fn a_dry_run_from_before_a_deletion_proves_nothing() {
    let mut rig = Rig::new(None);
    rig.send("one", "a");
    rig.send("two", "b");
    rig.dry_run(usize::MAX, |rig| rig.engine.on_epoch(1));
    rig.checkpoint(1);
    assert_eq!(rig.writes(), ["1:a"]);
}

#[test]
fn a_limit_that_was_lowered_is_blamed_on_the_send_that_is_over_it() {
    let mut rig = Rig::new(None);
    rig.send_message("known", "proof", &Message::new(vec![0; 2000]));
    rig.writes();
    rig.confirm(1, 2..=2, true);
    for size in [900, 1100, 900, 1200] {
        rig.send_message("known", "key", &Message::new(vec![0; size]));
    }
    rig.writes();
    rig.engine.on_closed(1, &BrokerError::too_large(1100, 1000), rig.now);
    rig.pass(TIMEOUT);
    assert_eq!(rig.outcomes(), ["ok", "unknown", "refused", "not_sent", "refused"]);
}
