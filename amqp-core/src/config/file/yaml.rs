//! Reads YAML from parser events, so that a value stays the text it was: a password `007` is not the number 7.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::flat::{Flattener, Pairs};
use super::syntax_error;
use crate::config::ConfigError;

pub(super) fn parse(text: &str) -> Result<Vec<Pairs>, ConfigError> {
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        line: 1,
        anchors: HashMap::new(),
        flattener: Flattener::default(),
    };
    let mut documents = Vec::new();
    loop {
        match reader.event()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => documents.push(reader.node(event, 0)?),
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    line: usize,
    anchors: HashMap<usize, Pairs>,
    flattener: Flattener,
}

impl<'a> Reader<'a> {
    fn event(&mut self) -> Result<Event<'a>, ConfigError> {
        let Some(next) = self.parser.next_event() else { return Ok(Event::StreamEnd) };
        let (event, span) = next.map_err(|error| syntax_error(error.marker().line(), error.info()))?;
        self.line = span.start.line();
        Ok(event)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Pairs, ConfigError> {
        let depth = Flattener::deeper(depth)?;
        let (anchor, pairs) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, tag)
                if text.is_empty() && (anchor != 0 || tag.is_some()) =>
            {
                return Err(syntax_error(self.line, "a value that starts with `!` or `&` needs quotes"));
            }
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "~" | "null" | "Null" | "NULL");
                (anchor, Flattener::value(if is_null { "" } else { &text }))
            }
            Event::SequenceStart(anchor, _) => {
                let items = self.items(depth)?;
                (anchor, self.flattener.list(&items)?)
            }
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth)?),
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                (0, self.flattener.below("", &self.anchors[&anchor])?)
            }
            _ => return Err(syntax_error(self.line, "expected a value that does not contain itself")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, self.flattener.below("", &pairs)?);
        }
        Ok(pairs)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Pairs>, ConfigError> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Pairs, ConfigError> {
        let (mut merged, mut own, mut seen) = (Vec::new(), Pairs::new(), HashSet::new());
        loop {
            let key = match self.event()? {
                // The first merged mapping wins over later ones, and the mapping's own keys over all.
                Event::MappingEnd => return Ok(merged.into_iter().rev().flatten().chain(own).collect()),
                Event::Scalar(key, ..) => key,
                _ => {
                    return Err(syntax_error(
                        self.line,
                        "expected a plain key; a value that starts with `{` needs quotes",
                    ));
                }
            };
            if !seen.insert(key.clone()) {
                return Err(syntax_error(self.line, &format!("the key `{key}` is repeated")));
            }
            match (&*key, self.event()?) {
                ("<<", Event::SequenceStart(..)) => merged = self.items(depth)?,
                ("<<", event) => merged = vec![self.node(event, depth)?],
                (_, event) => {
                    let inner = self.node(event, depth)?;
                    own.extend(self.flattener.below(&key, &inner)?);
                }
            }
        }
    }
}
