//! YAML. The only module that uses serde-saphyr.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};

use super::source::{Position, Source};
use super::tree::{Field, MAX_DEPTH, Node, Tree};
use crate::Result;

/// Bounds what aliases can expand to.
const MAX_NODES: usize = 100_000;

pub fn parse(source: &Source) -> Result<Node> {
    let mut options = serde_saphyr::Options::default();
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_NODES;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = MAX_DEPTH;
        budget.max_nodes = MAX_NODES;
    }
    match serde_saphyr::from_str_with_options::<Spanned<Parsed>>(
        &with_spaces_for_tabs(source)?,
        options,
    ) {
        Ok(root) => Ok(node(source, root)),
        Err(error) => {
            let message = error.render_with_formatter(&UserMessageFormatter);
            let cause =
                message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            Err(source.error(
                error.location().map_or(source.position(0), position),
                format!("malformed YAML: {cause}"),
            ))
        }
    }
}

/// YAML forbids indenting with tabs, but a file that uses nothing else is plain enough.
fn with_spaces_for_tabs(source: &Source) -> Result<String> {
    let content = |line: &str| line.trim_start_matches([' ', '\t']).to_owned();
    let indents = || {
        let lines = source
            .text
            .lines()
            .zip(1..)
            .filter(|(line, _)| !matches!(content(line).chars().next(), None | Some('#')));
        lines.map(|(line, number)| (&line[..line.len() - content(line).len()], number))
    };
    let Some((_, line)) = indents().find(|(indent, _)| indent.contains('\t')) else {
        return Ok(source.text.clone());
    };
    if indents().any(|(indent, _)| indent.starts_with(' ')) {
        return Err(source.error(
            Position { line, column: 1 },
            "this line is indented with tabs and others with spaces; use spaces",
        ));
    }
    let respaced = |line: &str| {
        line[..line.len() - content(line).len()].replace('\t', TAB) + &content(line) + "\n"
    };
    Ok(source.text.lines().map(respaced).collect())
}

/// What replaces a tab in an indent. It is as wide as the `- ` that may stand above it.
const TAB: &str = "  ";

fn position(location: Location) -> Position {
    Position {
        line: (location.line() as usize).max(1),
        column: (location.column() as usize).max(1),
    }
}

fn node(source: &Source, parsed: Spanned<Parsed>) -> Node {
    let value = match parsed.value {
        Parsed::Empty => Tree::Empty,
        Parsed::Text(text) => Tree::Scalar(text),
        Parsed::Typed(text) => Tree::Scalar(as_written(source, parsed.defined).unwrap_or(text)),
        Parsed::List(items) => {
            Tree::List(items.into_iter().map(|item| node(source, item)).collect())
        }
        Parsed::Map(entries) => {
            let field = |(key, value): (Spanned<String>, _)| Field {
                at: position(key.referenced),
                key: key.value,
                value: node(source, value),
            };
            Tree::Map(entries.into_iter().map(field).collect())
        }
    };
    Node { at: position(parsed.referenced), value }
}

/// A file named `1.10` or a kernel named `no` must not come back as `1.1` or `false`.
fn as_written(source: &Source, location: Location) -> Option<String> {
    let Position { line, column } = position(location);
    let line = source.line(line);
    let widened = line.chars().take_while(|c| c.is_whitespace()).filter(|&c| c == '\t').count()
        * (TAB.len() - 1);
    let start = (column - 1).checked_sub(widened)?;
    let written: String = line.chars().skip(start).take(location.span().len() as usize).collect();
    (!written.is_empty()).then_some(written)
}

enum Parsed {
    Empty,
    Text(String),
    /// A scalar that YAML takes for a number or a boolean.
    Typed(String),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visit_typed {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> std::result::Result<Parsed, E> {
            Ok(Parsed::Typed(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a value, a list or a map")
    }

    visit_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> std::result::Result<Parsed, E> {
        Ok(Parsed::Empty)
    }

    fn visit_none<E>(self) -> std::result::Result<Parsed, E> {
        Ok(Parsed::Empty)
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<Parsed, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<std::result::Result<_, _>>()
            .map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Parsed, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .collect::<std::result::Result<_, _>>()
            .map(Parsed::Map)
    }
}
