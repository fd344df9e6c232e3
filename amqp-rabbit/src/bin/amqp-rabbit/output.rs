//! All that the command prints goes through here, so that no text steers the terminal and no password shows.

use std::{
    fmt::Write as _,
    io::{self, Write},
    process::ExitCode,
};

use serde_json::{Value, json};

use crate::failure::{Failure, Problem};

/// What a command has to say, in both forms. It can have done part of its work and still fail.
pub(crate) struct Report {
    pub(crate) lines: Vec<String>,
    /// An object.
    pub(crate) json: Value,
    pub(crate) failure: Option<Failure>,
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self { lines: Vec::new(), json: json!({}), failure: Some(failure) }
    }
}

pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    pub(crate) fn finish(&self, Report { lines, mut json, failure }: Report) -> ExitCode {
        let failure = failure.map(|failure| Failure { message: hide_passwords(failure.message), ..failure });
        let written = if self.json {
            json["ok"] = failure.is_none().into();
            if let Some(failure) = &failure {
                (json["problem"], json["message"]) = (json!(failure.problem), json!(failure.message));
            }
            // Outside its strings, compact JSON has none of these characters.
            let escaped = escape(&json.to_string(), |text, it| _ = write!(text, "\\u{:04x}", u32::from(it)));
            writeln!(io::stdout(), "{escaped}")
        } else {
            let written = write_lines(io::stdout().lock(), &lines);
            let _ = write_lines(io::stderr(), failure.iter().map(|failure| format!("error: {}", failure.message)));
            written
        };
        exit_code(failure.map(|failure| failure.problem), written)
    }

    /// clap quotes the argument that it does not understand, which may be a URL.
    pub(crate) fn usage_error(&self, error: &clap::Error) -> ExitCode {
        let text = hide_passwords(error.to_string());
        if self.json {
            return self.finish(Failure::new(Problem::Usage, text.trim_start_matches("error: ").trim_end()).into());
        }
        let _ = write_lines(io::stderr(), text.lines());
        Problem::Usage.exit_code().into()
    }

    pub(crate) fn help(help: &clap::Error) -> ExitCode {
        exit_code(None, help.print())
    }
}

fn exit_code(problem: Option<Problem>, written: io::Result<()>) -> ExitCode {
    // A reader that has gone, as `head` does, wanted no more. The code still says what became of the work.
    let unwritten = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe).map(|error| {
        let _ = writeln!(io::stderr(), "error: cannot write the output: {error}");
        Problem::Other
    });
    problem.or(unwritten).map_or(0, Problem::exit_code).into()
}

fn write_lines(to: impl Write, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
    let mut to = io::BufWriter::new(to);
    for line in lines {
        writeln!(to, "{}", escape(line.as_ref(), |text, it| text.extend(it.escape_default())))?;
    }
    to.flush()
}

/// Spells out control characters, and those that break lines or change the direction of text.
fn escape(text: &str, spell: fn(&mut String, char)) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            spell(&mut escaped, character);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Hides the password of any argument that looks like `user:password@host`, wherever the user put it.
fn hide_passwords(text: String) -> String {
    std::env::args_os().fold(text, |text, argument| {
        let argument = argument.to_string_lossy();
        let authority = argument.split_once("://").map_or(&*argument, |(_, rest)| rest);
        match authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':')) {
            Some((_, password)) => text.replace(&format!(":{password}@"), ":***@"),
            None => text,
        }
    })
}
