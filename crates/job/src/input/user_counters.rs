//! The `-E` file of the user's own counters: rocprofv3's form, or a shorter one.

use std::path::Path;

use super::source::Source;
use super::tree::{Node, Tree};
use super::yaml;
use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserCounter {
    pub name: String,
    pub unit: String,
    pub description: String,
    /// Expressions, each with the architectures that it is for. An empty list means all of them.
    pub definitions: Vec<(Vec<String>, String)>,
    /// The file, line and column at which the counter was defined.
    pub origin: String,
}

pub fn read_user_counters(path: &Path) -> Result<Vec<UserCounter>> {
    let source = Source::read(path)?;
    let root = yaml::parse(&source)?;
    let root = Fields::of(&source, &root, &["rocprofiler_sdk", "counters"])?;
    let holder = match root.get("rocprofiler_sdk") {
        Some(inner) => Fields::of(&source, inner, &["counters_schema_version", "counters"])?,
        None => root,
    };
    let mut counters: Vec<UserCounter> = Vec::new();
    for item in holder.require("counters")?.items() {
        let counter = counter(&source, item)?;
        if counters.iter().any(|earlier| earlier.name == counter.name) {
            return Err(source.error(item.at, format!("`{}` is defined twice", counter.name)));
        }
        counters.push(counter);
    }
    Ok(counters)
}

fn counter(source: &Source, item: &Node) -> Result<UserCounter> {
    let fields = Fields::of(
        source,
        item,
        &["name", "unit", "description", "expression", "definitions", "properties"],
    )?;
    let text = |node: &Node| match &node.value {
        Tree::Scalar(text) => Ok(text.clone()),
        _ => Err(source.error(node.at, "expected text")),
    };
    let mut definitions = Vec::new();
    for definition in fields.get("definitions").map_or(&[][..], Node::items) {
        let definition = Fields::of(source, definition, &["architectures", "expression"])?;
        let architectures = definition
            .get("architectures")
            .map_or(&[][..], Node::items)
            .iter()
            .map(text)
            .collect::<Result<_>>()?;
        definitions.push((architectures, text(definition.require("expression")?)?));
    }
    if definitions.is_empty() || fields.get("expression").is_some() {
        definitions.push((Vec::new(), text(fields.require("expression")?)?));
    }
    let optional = |key| fields.get(key).map(text).transpose().map(Option::unwrap_or_default);
    Ok(UserCounter {
        name: text(fields.require("name")?)?,
        unit: optional("unit")?,
        description: optional("description")?,
        definitions,
        origin: source.place(item.at),
    })
}

/// A map that has only known keys.
struct Fields<'a> {
    source: &'a Source,
    map: &'a Node,
}

impl<'a> Fields<'a> {
    fn of(source: &'a Source, map: &'a Node, known: &[&str]) -> Result<Self> {
        let expected = format!("expected a map with some of the keys {}", known.join(", "));
        let Tree::Map(fields) = &map.value else { return Err(source.error(map.at, expected)) };
        match fields.iter().find(|field| !known.contains(&field.name().as_str())) {
            Some(field) => {
                Err(source.error(field.at, format!("unknown key `{}`: {expected}", field.key)))
            }
            None => Ok(Self { source, map }),
        }
    }

    fn get(&self, key: &str) -> Option<&'a Node> {
        let Tree::Map(fields) = &self.map.value else { return None };
        fields
            .iter()
            .find(|field| field.name() == key && !matches!(field.value.value, Tree::Empty))
            .map(|field| &field.value)
    }

    fn require(&self, key: &str) -> Result<&'a Node> {
        self.get(key).ok_or_else(|| self.source.error(self.map.at, format!("`{key}` is missing")))
    }
}
