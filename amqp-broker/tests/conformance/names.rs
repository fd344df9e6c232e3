//! Placeholders for the names that differ from run to run.

use amq_protocol::uri::AMQPUri;

/// The prefix of each kind of name that a broker makes up, and its placeholder.
const GENERATED: [(&str, &str); 3] =
    [("amq.gen-", "%queue"), ("amq.ctag-", "%tag"), ("amq.rabbitmq.reply-to.", "%reply")];

pub(crate) struct Names {
    /// Pairs of a placeholder and what it stands for.
    known: Vec<(String, String)>,
}

impl Names {
    pub(crate) fn new(uri: &AMQPUri) -> Self {
        let known = [
            ("$", format!("c{:012x}.", fastrand::u64(..1 << 48))),
            ("vhost '/'", format!("vhost '{}'", uri.vhost)),
            ("'%user'", format!("'{}'", uri.authority.userinfo.username)),
            ("user-id=%user", format!("user-id={}", uri.authority.userinfo.username)),
        ];
        Self { known: known.map(|(placeholder, name)| (placeholder.to_owned(), name)).into() }
    }

    pub(crate) fn expand(&self, line: &str) -> String {
        let expand = |part: &str| self.known.iter().fold(part.to_owned(), |part, (key, name)| part.replace(key, name));
        // Before a closing quote, `$` ends a regular expression.
        line.split("$\"").map(expand).collect::<Vec<_>>().join("$\"")
    }

    pub(crate) fn define(&mut self, placeholder: String, name: String) {
        self.known.push((placeholder, name));
    }

    pub(crate) fn abbreviate(&mut self, line: &str) -> String {
        for (prefix, kind) in GENERATED {
            if let Some(name) = line.find(prefix).and_then(|at| line[at..].split([' ', '\'', '"', ']', '}']).next()) {
                self.learn(name, prefix, kind);
            }
        }
        self.known.iter().fold(line.to_owned(), |line, (placeholder, name)| line.replace(name, placeholder))
    }

    fn learn(&mut self, name: &str, prefix: &str, kind: &str) {
        let was_typed_in_the_scenario = name.len() < prefix.len() + 8;
        if was_typed_in_the_scenario || self.known.iter().any(|(_, known)| known == name) {
            return;
        }
        let number = 1 + self.known.iter().filter(|(placeholder, _)| placeholder.starts_with(kind)).count() / 2;
        // A reply address holds `=`, so steps need it quoted. Answers may show it either way.
        self.known.extend([format!("\"{name}\""), name.to_owned()].map(|name| (format!("{kind}{number}"), name)));
    }
}
