//! `-L`: the counters that can be asked for.

use std::path::Path;

use counters::{Catalogue, Entry, Error, Resolver};
use filter::Pattern;
use job::Job;

use super::{find_chips, vocabulary};
use crate::display;
use crate::failure::{Failure, Result};

/// Lists the counters whose name or description matches `pattern`, one to a line.
pub fn list(jobs: &[Job], pattern: &str, program: &Path) -> Result<String> {
    let (probe, chips) = find_chips(jobs, program)?;
    let catalogue = vocabulary::load(jobs, &chips)?;
    let mut text = String::new();
    for chip in &chips {
        let rows = Resolver::new(&catalogue, Box::new(probe.oracle(chip)))
            .and_then(|resolver| matching_rows(&catalogue, resolver, pattern));
        let mut rows = rows.map_err(Failure::bad_input)?;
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

/// A counter's name, unit, kind and description.
type Row = [String; 4];

fn matching_rows(
    catalogue: &Catalogue,
    mut resolver: Resolver,
    pattern: &str,
) -> counters::Result<Vec<Row>> {
    let matcher = Pattern::ignoring_case(pattern);
    let matches =
        |[name, _, _, description]: &Row| matcher.is_in(name) || matcher.is_in(description);
    let mut rows = Vec::new();
    for (vocabulary, entries) in catalogue.vocabularies() {
        rows.extend(entry_rows(&mut resolver, vocabulary, entries)?);
    }
    for native in resolver.native_counters()? {
        rows.push([native.name, native.unit, "native".into(), native.description]);
    }
    rows.retain(matches);
    // Hundreds of AMD's names cannot be measured on other chips, and would bury those that can.
    if rows.is_empty() {
        rows = entry_rows(&mut resolver, "AMD", catalogue.amd_only())?;
        rows.retain(matches);
        // A name such as TCC_REQ_sum is in no list, yet other messages tell the user to look it up.
        rows.extend(entry_rows(
            &mut resolver,
            "AMD",
            catalogue.instances_entry(pattern).as_slice(),
        )?);
    }
    Ok(rows)
}

fn entry_rows(
    resolver: &mut Resolver,
    vocabulary: &str,
    entries: &[Entry],
) -> counters::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, entry) in
        entries.iter().flat_map(|entry| entry.names.iter().map(move |name| (name, entry)))
    {
        if vocabulary != "user" && resolver.is_native(name) {
            continue;
        }
        let (status, remark) = match resolver.resolve(name).map(|(counter, _)| counter.approximate)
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
    Ok(rows)
}
