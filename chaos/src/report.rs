//! Prints the figures of a run, and its verdict.

use std::collections::BTreeMap;

use crate::{
    gauges::{self, Allowance, Gauges},
    ledger::{Account, Ledger, Violation},
};

/// How many cases of each violation are shown.
const EXAMPLES: usize = 5;

/// Returns whether the run passed.
pub(crate) fn print(ledger: &Ledger, dead_listeners: &[String], tenths: &[Gauges], growth: Allowance) -> bool {
    print_figures(ledger);
    print_gauges(tenths);
    let describe = |number: usize| format!("{number}: {:?}, {:?}", ledger.script.role(number), ledger.accounts[number]);
    let overtaken = |(by, number)| format!("{by} came before {}", describe(number));
    let grown =
        tenths.first().zip(tenths.last()).map(|(first, last)| last.grown_since(first, growth)).unwrap_or_default();
    let mut checks = Vec::from(Violation::NAMED.map(|(kind, name)| (name, ledger.with(kind).map(describe).collect())));
    checks.extend([
        ("out of order", ledger.out_of_order().into_iter().map(overtaken).collect::<Vec<_>>()),
        ("dead listeners", dead_listeners.to_vec()),
        ("growing gauges", grown.into_iter().map(String::from).collect()),
        ("other failures", ledger.surprises.clone()),
    ]);
    println!();
    for (name, cases) in &checks {
        println!("{name}: {}", cases.len());
        cases.iter().take(EXAMPLES).for_each(|case| println!("    {case}"));
    }
    verdict(checks.iter().all(|(_, cases)| cases.is_empty()))
}

pub(crate) fn verdict(passed: bool) -> bool {
    println!("verdict: {}", if passed { "PASS" } else { "FAIL" });
    passed
}

fn print_figures(Ledger { accounts, .. }: &Ledger) {
    let count = |test: fn(&Account) -> bool| accounts.iter().filter(|account| test(account)).count();
    let mut outcomes = BTreeMap::new();
    accounts.iter().filter_map(|it| it.outcome).for_each(|outcome| *outcomes.entry(outcome).or_insert(0) += 1);
    println!("messages: {}", accounts.len());
    println!("outcomes: {outcomes:?}");
    println!("slowest outcome: {} ms", accounts.iter().map(|account| account.send_ms).max().unwrap_or(0));
    println!("handled: {}", count(|account| account.handled > 0));
    println!("parked: {}", count(|account| account.parked > 0));
    println!("answered: {}", count(|account| account.reply_id.is_some()));
    println!("renewed: {}", count(|account| account.renewed));
    println!("duplicated: {}", count(|account| account.copies() > 1));
    let lateness: Vec<_> = accounts.iter().filter_map(Account::lateness).collect();
    println!("delayed or retried through the broker: {}", lateness.len());
    println!("lateness: {}", spread(lateness));
}

/// The least, median and greatest of some times in microseconds.
pub(crate) fn spread(mut times: Vec<i64>) -> String {
    times.sort_unstable();
    let ms = |time: Option<&i64>| time.map_or("-".into(), |time| format!("{:.1} ms", *time as f64 / 1000.0));
    format!("least {}, median {}, most {}", ms(times.first()), ms(times.get(times.len() / 2)), ms(times.last()))
}

fn print_gauges(tenths: &[Gauges]) {
    if tenths.is_empty() {
        return;
    }
    println!("\n{:<9}{}", "tenth", (1..=tenths.len()).map(|tenth| format!("{tenth:>7}")).collect::<String>());
    for (index, name) in gauges::NAMES.iter().enumerate() {
        let cell = |gauges: &Gauges| format!("{:>7}", gauges.0[index].map_or("-".into(), |value| value.to_string()));
        println!("{name:<9}{}", tenths.iter().map(cell).collect::<String>());
    }
}
