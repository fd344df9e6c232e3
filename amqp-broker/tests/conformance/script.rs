//! Scenario files: titled lists of steps, each followed by what the broker answers.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scenario {
    pub(crate) title: String,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Step {
    pub(crate) comments: Vec<String>,
    pub(crate) line: String,
    pub(crate) answers: Vec<String>,
}

impl Scenario {
    pub(crate) fn parse_all(text: &str) -> Vec<Self> {
        let mut scenarios: Vec<Self> = Vec::new();
        let mut comments = Vec::new();
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(title) = line.strip_prefix("== ") {
                scenarios.push(Self { title: title.to_owned(), steps: Vec::new() });
                continue;
            }
            let steps = &mut scenarios.last_mut().expect("a file starts with `== title`").steps;
            if line.starts_with('#') {
                comments.push(line.to_owned());
            } else if let Some(answer) = line.strip_prefix("< ") {
                steps.last_mut().expect("an answer follows a step").answers.push(answer.to_owned());
            } else {
                steps.push(Step {
                    comments: std::mem::take(&mut comments),
                    line: line.to_owned(),
                    answers: Vec::new(),
                });
            }
        }
        scenarios
    }

    /// Whether it needs a plugin or a clock that a stock RabbitMQ does not offer.
    pub(crate) fn is_bundled_only(&self) -> bool {
        self.title.ends_with("(bundled only)")
    }

    pub(crate) fn needs_tokens(&self) -> bool {
        self.title.ends_with("(with tokens)")
    }
}

impl Step {
    pub(crate) fn accepts(&self, answers: &[String]) -> bool {
        self.answers.len() == answers.len() && self.answers.iter().zip(answers).all(|(want, got)| matches(want, got))
    }
}

/// A `…` in the pattern stands for text that depends on the server's internals.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('…') else { return pattern == text };
    text.strip_prefix(head)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| matches(tail, rest)))
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "== {}", self.title)?;
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.comments.iter().try_for_each(|comment| writeln!(f, "{comment}"))?;
        writeln!(f, "{}", self.line)?;
        self.answers.iter().try_for_each(|answer| writeln!(f, "  < {answer}"))
    }
}

#[test]
fn answers_match_exactly_but_for_an_ellipsis() {
    assert!(matches("close 501 … (0/0)", "close 501 FRAME_ERROR (0/0)"));
    assert!(!matches("close 501 … (0/0)", "close 505 FRAME_ERROR (0/0)"));
    assert!(!matches("close 501 … (0/0)", "close 501 FRAME_ERROR (60/40)"));
    assert!(!matches("ack 1", "ack 12"));
}
