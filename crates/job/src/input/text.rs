//! Text files: one `pmc:` line for each run.

use std::collections::BTreeSet;

use super::source::{Position, Source};
use super::{Entry, Form, InputFile};
use crate::options::Spec;
use crate::{Options, Result};

pub fn read(source: &Source) -> Result<InputFile> {
    let mut rows = Vec::new();
    // rocprof v1's `kernel:`, `gpu:` and `range:` lines apply to every row of the file.
    let mut common = Options::default();
    let mut filters = BTreeSet::new();
    for (line, number) in source.text.lines().zip(1..) {
        let content = line.split('#').next().unwrap_or_default();
        if content.trim().is_empty() {
            continue;
        }
        let at = Position {
            line: number,
            column: 1 + content.chars().take_while(|c| c.is_whitespace()).count(),
        };
        let (word, value) = content.split_once(':').unwrap_or_default();
        let word = word.trim().to_ascii_lowercase();
        let mut value = value.trim().to_owned();
        let key = match word.as_str() {
            "pmc" => "pmc",
            "kernel" => "kernel_names",
            "gpu" => "device",
            "range" => "dispatch_range",
            _ => {
                return Err(source.error(
                    at,
                    "expected a line such as `pmc: SQ_WAVES`; a comment begins with #",
                ));
            }
        };
        if key != "pmc" && !filters.insert(key) {
            return Err(
                source.error(at, format!("a file has one `{word}:` line, and this is a second"))
            );
        } else if key != "pmc" && value.is_empty() {
            // An empty filter is how v1's sample files say "all".
            continue;
        } else if word == "range" {
            value = dispatch_range(&value).ok_or_else(|| {
                source.error(at, format!("`range`: `{value}` is not 3 (one dispatch, from 0), 3:9 (3 to 8) or 3: (3 onward)"))
            })?;
        }
        let spec = Spec::find(key).expect("the keys above are options");
        (spec.set)(&mut common, &[vec![value]])
            .map_err(|why| source.error(at, format!("`{word}`: {why}")))?;
        rows.extend(common.pmc.take().map(|pmc| (pmc, at)));
    }
    if rows.is_empty() {
        return Err(source.error(source.position(0), "the file has no `pmc:` line"));
    }
    let entry = |(pmc, at)| Entry {
        options: Options { pmc: Some(pmc), ..common.clone() },
        origin: source.place(at),
    };
    Ok(InputFile { form: Form::Rows, entries: rows.into_iter().map(entry).collect() })
}

/// v1 counts from 0 and leaves out the end. `--dispatch-range` counts from 1 and includes it.
fn dispatch_range(text: &str) -> Option<String> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let (first, end) = text.split_once(':').map_or((text, None), |(first, end)| (first, Some(end)));
    let first = number(first)?.checked_add(1)?;
    let last = match end.map(str::trim) {
        None => first,
        Some("") => u64::MAX,
        Some(end) => number(end)?,
    };
    (first <= last).then(|| format!("{first}-{last}"))
}
