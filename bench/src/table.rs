//! The results as text.

use crate::results::{Comparison, Results, Series};
use crate::targets::{Bound, Check, Outcome, Verdict};

pub fn results(results: &Results) -> String {
    results.0.iter().map(comparison).collect()
}

fn comparison(comparison: &Comparison) -> String {
    let baseline = if comparison.broker.is_some() { "spring" } else { "rabbitmq" };
    let (metrics, headline) = (comparison.scenario.metrics(), comparison.headline());
    let labels = metrics.iter().map(|metric| metric.label().to_owned());
    let extra = [format!("{} ratio", headline.label()), "spread".to_owned()];
    let mut text = format!("{} (ratio to {baseline})\n{}", comparison.title(), row("", labels.chain(extra)));
    for (name, median) in comparison.ranking() {
        let figures = metrics.iter().map(|&metric| comparison.median(name, metric).map(figure));
        let ratio = comparison.median(baseline, headline).map(|baseline| format!("{}×", figure(median / baseline)));
        let spread =
            comparison.series(name, headline).map(Series::spread).map(|share| format!("{:.0}%", share * 100.0));
        text += &row(name, figures.chain([ratio, spread]).map(|cell| cell.unwrap_or("-".to_owned())));
    }
    text + "\n"
}

fn row(name: &str, cells: impl Iterator<Item = String>) -> String {
    format!("  {name:<14}{}\n", cells.map(|cell| format!("{cell:>17}")).collect::<String>())
}

pub fn verdicts(verdicts: &[Verdict]) -> String {
    let mut text = "Targets\n".to_owned();
    for verdict in verdicts {
        text += &format!("  {:<9}{}\n", word(verdict.outcome), verdict.target);
        if verdict.checks.iter().any(|check| check.ratio.is_some()) {
            text.extend(verdict.checks.iter().map(check));
        }
    }
    text
}

fn check(check: &Check) -> String {
    let bound = match check.bound {
        Bound::AtLeast(least) => format!("≥ {least}×"),
        Bound::AtMost(most) => format!("≤ {most}×"),
    };
    let ratio = check.ratio.map_or("-".to_owned(), |ratio| format!("{}×", figure(ratio)));
    format!("{:11}{:<9}{ratio:>10}  {bound:<10}{}\n", "", word(check.outcome), check.what)
}

fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "pass",
        Outcome::NotRun => "not run",
        Outcome::Miss => "MISS",
    }
}

/// A number with at least three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
