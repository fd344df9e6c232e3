//! The words, options and typed field tables of one scenario line.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::{Chars, FromStr};
use std::time::{SystemTime, UNIX_EPOCH};

use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable, ShortString};

/// A step such as `publish $x key body mandatory priority=3 {attempt=i64:1}`.
#[derive(Debug, Default)]
pub(crate) struct Command {
    pub(crate) verb: String,
    pub(crate) words: Vec<String>,
    pub(crate) options: BTreeMap<String, String>,
    pub(crate) table: Option<FieldTable>,
}

impl Command {
    pub(crate) fn parse(line: &str) -> Self {
        let mut input = Input(line.chars().peekable());
        let mut command = Self { verb: input.word(), ..Self::default() };
        while let Some(next) = input.peek() {
            if next == '{' {
                command.table = Some(input.table());
                continue;
            }
            let word = input.word();
            if input.eat('=') {
                command.options.insert(word, input.word());
            } else {
                command.words.push(word);
            }
        }
        command
    }

    pub(crate) fn name(&self, position: usize) -> ShortString {
        self.words[position].as_str().into()
    }

    pub(crate) fn number<T: FromStr>(&self, position: usize) -> T {
        number(&self.words[position])
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.words.iter().any(|word| word == name)
    }

    pub(crate) fn option<T: FromStr>(&self, name: &str) -> Option<T> {
        self.options.get(name).map(|text| number(text))
    }

    pub(crate) fn arguments(&self) -> FieldTable {
        self.table.clone().unwrap_or_default()
    }

    /// The words from `position` on, read as hexadecimal bytes.
    pub(crate) fn hex(&self, position: usize) -> Vec<u8> {
        let digits = self.words[position..].concat();
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).expect("hex")).collect()
    }
}

fn number<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not a {}", std::any::type_name::<T>()))
}

struct Input<'a>(Peekable<Chars<'a>>);

impl Input<'_> {
    fn peek(&mut self) -> Option<char> {
        while self.0.next_if_eq(&' ').is_some() {}
        self.0.peek().copied()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.0.next().is_some()
    }

    fn word(&mut self) -> String {
        if self.eat('"') {
            return self.0.by_ref().take_while(|&c| c != '"').collect();
        }
        let word: String = std::iter::from_fn(|| self.0.next_if(|&c| !is_separator(c))).collect();
        assert!(!word.is_empty(), "expected a word before {:?}", self.0.peek());
        word
    }

    fn table(&mut self) -> FieldTable {
        self.eat('{');
        let mut table = FieldTable::default();
        while !self.eat('}') {
            let key = self.word();
            assert!(self.eat('='), "expected `=` after `{key}`");
            table.insert(key.into(), self.value());
        }
        table
    }

    fn value(&mut self) -> AMQPValue {
        match self.peek() {
            Some('{') => AMQPValue::FieldTable(self.table()),
            Some('[') => {
                self.eat('[');
                let items = std::iter::from_fn(|| (!self.eat(']')).then(|| self.value()));
                AMQPValue::FieldArray(items.collect::<Vec<_>>().into())
            }
            Some('"') => AMQPValue::LongString(self.word().into()),
            _ => scalar(&self.word()),
        }
    }
}

fn is_separator(c: char) -> bool {
    " ={}[]\"".contains(c)
}

fn scalar(word: &str) -> AMQPValue {
    match (word, word.split_once(':')) {
        (_, Some(("i8", text))) => AMQPValue::ShortShortInt(number(text)),
        (_, Some(("u8", text))) => AMQPValue::ShortShortUInt(number(text)),
        (_, Some(("i16", text))) => AMQPValue::ShortInt(number(text)),
        (_, Some(("u16", text))) => AMQPValue::ShortUInt(number(text)),
        (_, Some(("u32", text))) => AMQPValue::LongUInt(number(text)),
        (_, Some(("i64", text))) => AMQPValue::LongLongInt(number(text)),
        (_, Some(("f32", text))) => AMQPValue::Float(number(text)),
        (_, Some(("f64", text))) => AMQPValue::Double(number(text)),
        (_, Some(("time", text))) => AMQPValue::Timestamp(number(text)),
        (_, Some(("bytes", text))) => AMQPValue::ByteArray(text.as_bytes().into()),
        (_, Some(("cents", text))) => AMQPValue::DecimalValue(DecimalValue { scale: 2, value: number(text) }),
        ("true" | "false", _) => AMQPValue::Boolean(word == "true"),
        ("void", _) => AMQPValue::Void,
        _ => word.parse().map_or_else(|_| AMQPValue::LongString(word.into()), AMQPValue::LongInt),
    }
}

/// Quotes `text` if it would not read back as one word.
pub(crate) fn show_word(text: &str) -> String {
    if text.is_empty() || text.contains(is_separator) { format!("\"{text}\"") } else { text.to_owned() }
}

pub(crate) fn show_table(table: &FieldTable) -> String {
    let entries: Vec<_> =
        table.into_iter().map(|(key, value)| format!("{}={}", show_word(key.as_str()), show_value(value))).collect();
    format!("{{{}}}", entries.join(" "))
}

fn show_value(value: &AMQPValue) -> String {
    match value {
        AMQPValue::Boolean(value) => value.to_string(),
        AMQPValue::ShortShortInt(value) => format!("i8:{value}"),
        AMQPValue::ShortShortUInt(value) => format!("u8:{value}"),
        AMQPValue::ShortInt(value) => format!("i16:{value}"),
        AMQPValue::ShortUInt(value) => format!("u16:{value}"),
        AMQPValue::LongInt(value) => value.to_string(),
        AMQPValue::LongUInt(value) => format!("u32:{value}"),
        AMQPValue::LongLongInt(value) => format!("i64:{value}"),
        AMQPValue::Float(value) => format!("f32:{value}"),
        AMQPValue::Double(value) => format!("f64:{value}"),
        AMQPValue::DecimalValue(DecimalValue { scale: 2, value }) => format!("cents:{value}"),
        AMQPValue::Timestamp(seconds) if is_recent(*seconds) => "time:now".to_owned(),
        AMQPValue::Timestamp(seconds) => format!("time:{seconds}"),
        AMQPValue::ByteArray(bytes) => format!("bytes:{}", String::from_utf8_lossy(bytes.as_slice())),
        AMQPValue::FieldTable(table) => show_table(table),
        AMQPValue::FieldArray(items) => {
            format!("[{}]", items.into_iter().map(show_value).collect::<Vec<_>>().join(" "))
        }
        AMQPValue::Void => "void".to_owned(),
        AMQPValue::LongString(text) if scalar(&text.to_string()) == *value => show_word(&text.to_string()),
        AMQPValue::LongString(text) => format!("\"{text}\""),
        AMQPValue::DecimalValue(_) | AMQPValue::ShortString(_) => format!("{value:?}"),
    }
}

fn is_recent(seconds: u64) -> bool {
    SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.as_secs().abs_diff(seconds) < 24 * 3600)
}
