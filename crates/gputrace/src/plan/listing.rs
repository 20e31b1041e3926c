//! `-L`: the counters that can be asked for.

use std::path::Path;

use counters::{Catalogue, Error, Resolver};
use filter::Pattern;
use job::Job;

use super::{find_chips, vocabulary};
use crate::display;
use crate::failure::{Failure, Result};

/// Those with a match for `pattern` in their name or description, one to a line.
pub fn list(jobs: &[Job], pattern: &str, program: &Path) -> Result<String> {
    let (probe, chips) = find_chips(jobs, program)?;
    let (catalogue, matcher) = (vocabulary::load(jobs, &chips)?, Pattern::ignoring_case(pattern));
    let mut text = String::new();
    for chip in &chips {
        let rows = Resolver::new(&catalogue, Box::new(probe.oracle(chip)))
            .and_then(|resolver| rows(&catalogue, resolver));
        let mut rows = rows.map_err(Failure::bad_input)?;
        rows.retain(|[name, _, _, description]| matcher.is_in(name) || matcher.is_in(description));
        if rows.is_empty() {
            display::note(&format!("no counter of {chip} matches `{pattern}`"));
            continue;
        }
        rows.insert(
            0,
            [format!("NAME ON {chip}"), "UNIT".into(), "KIND".into(), "DESCRIPTION".into()],
        );
        text += &display::columns(&rows);
    }
    Ok(text)
}

fn rows(catalogue: &Catalogue, mut resolver: Resolver) -> counters::Result<Vec<[String; 4]>> {
    let mut rows = Vec::new();
    for (vocabulary, entries) in catalogue.vocabularies() {
        for (name, entry) in
            entries.iter().flat_map(|entry| entry.names.iter().map(move |name| (name, entry)))
        {
            if vocabulary != "user" && resolver.is_native(name) {
                continue;
            }
            let (status, remark) = match resolver
                .resolve(name)
                .map(|(counter, _)| counter.approximate)
            {
                Ok(None) => ("exact", None),
                Ok(Some(why)) => ("approximate", Some(format!("Approximate: {why}"))),
                Err(error @ Error::Vendor(_)) => return Err(error),
                Err(Error::Unavailable { why, .. }) => ("refused", Some(format!("Refused: {why}"))),
                Err(error) => ("refused", Some(format!("Refused: {error}"))),
            };
            let description: Vec<_> = [entry.description.clone()]
                .into_iter()
                .chain(remark)
                .filter(|part| !part.is_empty())
                .collect();
            rows.push([
                name.clone(),
                entry.unit.clone(),
                format!("{vocabulary}, {status}"),
                description.join(". "),
            ]);
        }
    }
    rows.extend(
        resolver
            .native_counters()?
            .into_iter()
            .map(|native| [native.name, native.unit, "native".into(), native.description]),
    );
    Ok(rows)
}
