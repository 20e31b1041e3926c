//! The `jobs:` and `metrics:` forms of a JSON or YAML file.

use super::source::Source;
use super::tree::{Field, Node, Tree};
use super::{Entry, Form, InputFile};
use crate::options::Spec;
use crate::unsupported::Unsupported;
use crate::value::Shape;
use crate::{Options, Remarks, Result};

pub fn read(source: &Source, root: &Node, remarks: &mut Remarks) -> Result<InputFile> {
    const EXPECTED: &str = "the file must begin with `jobs:` or `metrics:`, followed by a list";
    let Tree::Map(fields) = &root.value else {
        return Err(source.error(root.at, EXPECTED));
    };
    let mut found = None;
    for field in fields.iter().filter(|field| field.key != "$schema") {
        let form = match field.name().as_str() {
            "jobs" => Form::Jobs,
            "metrics" => Form::Rows,
            _ => {
                return Err(source
                    .error(field.at, format!("`{}` does not belong here: {EXPECTED}", field.key)));
            }
        };
        if found.replace((form, field)).is_some() {
            return Err(source.error(
                field.at,
                "a file has one `jobs:` or `metrics:` list, and this is a second",
            ));
        }
    }
    let (form, list) = found.ok_or_else(|| source.error(root.at, EXPECTED))?;
    if list.value.items().is_empty() {
        return Err(source.error(list.at, format!("`{}` is empty", list.key)));
    }
    let entries = list
        .value
        .items()
        .iter()
        .map(|item| entry(source, item, form, remarks))
        .collect::<Result<_>>()?;
    Ok(InputFile { form, entries })
}

fn entry(source: &Source, item: &Node, form: Form, remarks: &mut Remarks) -> Result<Entry> {
    let Tree::Map(fields) = &item.value else {
        return Err(
            source.error(item.at, "each item must be a map of options, such as `pmc: [SQ_WAVES]`")
        );
    };
    let mut options = Options::default();
    let mut seen = Vec::new();
    let mut origin = item.at;
    for field in fields {
        let name = field.name();
        let Some(spec) = Spec::find(&name) else {
            skip_if_unsupported(source, field, &mut options, remarks)?;
            continue;
        };
        if seen.contains(&spec.key) {
            return Err(source.error(field.at, format!("`{}` is set twice in one item", field.key)));
        }
        seen.push(spec.key);
        if ["pmc", "pmc_groups", "set"].contains(&spec.key) {
            origin = field.at;
        }
        let lists = lists(source, field, spec.shape)?;
        (spec.set)(&mut options, &lists)
            .map_err(|why| source.error(field.at, format!("`{}`: {why}", field.key)))?;
    }
    if form == Form::Rows && options.pmc.is_none() {
        return Err(source.error(item.at, "each item of `metrics` needs a `pmc` list"));
    }
    Ok(Entry { options, origin: source.place(origin) })
}

fn skip_if_unsupported(
    source: &Source,
    field: &Field,
    options: &mut Options,
    remarks: &mut Remarks,
) -> Result<()> {
    let name = field.name();
    let Some(option) = Unsupported::all().find(|option| option.key == name) else {
        let nearest = filter::nearest(&name, Spec::of_runs().map(|spec| spec.key)).join(", ");
        return Err(
            source.error(field.at, format!("unknown key `{}`. Nearest: {nearest}", field.key))
        );
    };
    let value = if let Tree::Scalar(word) = &field.value.value { word } else { "" };
    option.warn_if_set(value, options, remarks);
    Ok(())
}

/// A value as the lists of words that a flag would have been given.
fn lists(source: &Source, field: &Field, shape: Shape) -> Result<Vec<Vec<String>>> {
    let words = |node: &Node| {
        let mut words = Vec::new();
        // `[1, [8-12]]` is a way to write iteration ranges.
        let items = node.items().iter().flat_map(|item| {
            if shape == Shape::Words { item.items() } else { std::slice::from_ref(item) }
        });
        for item in items {
            match &item.value {
                Tree::Scalar(word) => words.push(word.clone()),
                Tree::Empty => {}
                _ => {
                    return Err(source.error(
                        item.at,
                        format!("`{}` takes plain values, not a nested list or map", field.key),
                    ));
                }
            }
        }
        Ok(words)
    };
    let items = field.value.items();
    let is_list_of_lists =
        !items.is_empty() && items.iter().all(|item| matches!(item.value, Tree::List(_)));
    if shape == Shape::Lists && is_list_of_lists {
        items.iter().map(words).collect()
    } else {
        Ok(vec![words(&field.value)?])
    }
}
