use toml::de::{DeTable, DeValue};

use super::flat::{Flattener, Pairs};
use super::syntax_error;
use crate::config::ConfigError;

pub(super) fn parse(text: &str) -> Result<Vec<Pairs>, ConfigError> {
    let table = DeTable::parse(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        syntax_error(before.filter(|byte| *byte == b'\n').count() + 1, error.message())
    })?;
    Ok(vec![flatten(&mut Flattener::default(), &DeValue::Table(table.into_inner()), 0)?])
}

fn flatten(flattener: &mut Flattener, value: &DeValue<'_>, depth: usize) -> Result<Pairs, ConfigError> {
    let depth = Flattener::deeper(depth)?;
    Ok(match value {
        DeValue::String(text) => Flattener::value(text.as_ref()),
        DeValue::Integer(number) => Flattener::value(number.to_string()),
        DeValue::Float(number) => Flattener::value(number.as_str()),
        DeValue::Boolean(flag) => Flattener::value(flag.to_string()),
        DeValue::Datetime(time) => Flattener::value(time.to_string()),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| flatten(flattener, item.get_ref(), depth));
            let items = items.collect::<Result<Vec<_>, _>>()?;
            flattener.list(&items)?
        }
        DeValue::Table(table) => {
            let mut pairs = Pairs::new();
            for (key, value) in table {
                let inner = flatten(flattener, value.get_ref(), depth)?;
                pairs.extend(flattener.below(key.get_ref(), &inner)?);
            }
            pairs
        }
    })
}
