//! JSON as people type it: with comments, trailing commas and the odd semicolon.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::source::Source;
use super::tree::{Field, MAX_DEPTH, Node, Tree};
use crate::{Remarks, Result};

pub fn parse(source: &Source, remarks: &mut Remarks) -> Result<Node> {
    let text = mend_semicolons(source, remarks)?;
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &options).map_err(
        |error| {
            source.error(
                source.position(error.range().start),
                format!("malformed JSON: {}", error.kind()),
            )
        },
    )?;
    Ok(parsed
        .value
        .map_or(Node { at: source.position(0), value: Tree::Empty }, |value| node(source, value)))
}

/// Makes each `;` outside strings and comments a comma, or a space where no comma belongs. It also
/// refuses deep nesting, before the parser recurses into it.
fn mend_semicolons(source: &Source, remarks: &mut Remarks) -> Result<String> {
    const MAX_WARNINGS: usize = 5;
    let text = source.text.as_str();
    let mut mended = source.text.clone();
    let mut at = 0;
    let mut depth = 0usize;
    let mut warnings = 0;
    while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
        let through =
            |end: &str| rest[2..].find(end).map_or(rest.len(), |found| 2 + found + end.len());
        at += match rest.as_bytes() {
            [b'/', b'/', ..] => through("\n"),
            [b'/', b'*', ..] => through("*/"),
            [quote @ (b'"' | b'\''), inside @ ..] => {
                let mut escaped = false;
                let closes = |byte: &u8| {
                    !std::mem::replace(&mut escaped, false) && {
                        escaped = *byte == b'\\';
                        byte == quote
                    }
                };
                inside.iter().position(closes).map_or(rest.len(), |found| found + 2)
            }
            [b'{' | b'[', ..] if depth == MAX_DEPTH => {
                return Err(
                    source.error(source.position(at), format!("nested more than {MAX_DEPTH} deep"))
                );
            }
            [bracket @ (b'{' | b'[' | b'}' | b']'), ..] => {
                depth = if matches!(bracket, b'{' | b'[') {
                    depth + 1
                } else {
                    depth.saturating_sub(1)
                };
                1
            }
            [b';', ..] => {
                let separates =
                    depth > 0 && !rest[1..].trim_start().starts_with([',', ';', '}', ']']);
                mended.replace_range(at..=at, if separates { "," } else { " " });
                warnings += 1;
                if warnings <= MAX_WARNINGS {
                    let fate = if separates { "is read as a comma" } else { "is ignored" };
                    remarks
                        .warn(format!("{}: a stray `;` {fate}", source.place(source.position(at))));
                }
                1
            }
            _ => rest.ceil_char_boundary(1),
        };
    }
    Ok(mended)
}

fn node(source: &Source, value: Value) -> Node {
    let at = source.position(value.start());
    let value = match value {
        Value::NullKeyword(_) => Tree::Empty,
        Value::StringLit(text) => Tree::Scalar(text.value.into_owned()),
        Value::NumberLit(number) => Tree::Scalar(number.value.to_owned()),
        Value::BooleanLit(boolean) => Tree::Scalar(boolean.value.to_string()),
        Value::Array(array) => {
            Tree::List(array.elements.into_iter().map(|item| node(source, item)).collect())
        }
        Value::Object(object) => {
            let fields = object.properties.into_iter().map(|property| Field {
                at: source.position(property.start()),
                key: property.name.into_string(),
                value: node(source, property.value),
            });
            Tree::Map(fields.collect())
        }
    };
    Node { at, value }
}
