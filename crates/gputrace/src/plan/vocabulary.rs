//! The catalogue, with the user's own counters in it.

use std::collections::BTreeSet;

use counters::{Catalogue, CounterRules, Entry, Meaning};
use job::{Job, UserCounter};

use crate::failure::{Failure, Result};

/// Where a counter has several definitions, those for `chips` come first.
pub fn load(jobs: &[Job], chips: &[String]) -> Result<Catalogue> {
    let mut catalogue = Catalogue::built_in();
    let files: BTreeSet<_> =
        jobs.iter().filter_map(|job| job.planning.extra_counters.as_ref()).collect();
    let mut defined = BTreeSet::new();
    for file in files {
        for UserCounter { name, unit, description, definitions, origin } in
            job::read_user_counters(file)?
        {
            if !defined.insert(name.clone()) {
                return Err(Failure::bad_input(format!("{origin}: `{name}` is defined twice")));
            }
            let meaning = |vendor: &'static sdk::probe::Vendor| {
                let formulas = best_for(&vendor.counters, chips, &definitions);
                let refused = formulas
                    .is_empty()
                    .then(|| format!("{origin} defines it only for other chips"));
                (vendor.counters.vocabulary, Meaning { formulas, approximate: None, refused })
            };
            let meanings = sdk::probe::vendors().into_iter().map(meaning).collect();
            let entry = Entry { names: vec![name], unit, description, exact_case: false, meanings };
            catalogue
                .define(entry)
                .map_err(|error| Failure::bad_input(format!("{origin}: {error}")))?;
        }
    }
    Ok(catalogue)
}

/// The formulas of the definitions that suit `chips` best. Worse ones are left out, so that a mistake in a formula does
/// not fall through to a worse definition.
fn best_for(
    rules: &CounterRules,
    chips: &[String],
    definitions: &[(Vec<String>, String)],
) -> Vec<String> {
    let is_foreign = |name: &String| sdk::probe::rules_of(name).vocabulary != rules.vocabulary;
    let is_ours = |name: &String| {
        name.eq_ignore_ascii_case(rules.vocabulary)
            || !is_foreign(name) && chips.iter().any(|chip| chip.eq_ignore_ascii_case(name))
    };
    // A definition for another vendor's chips uses names that may work here too. A definition for another of this
    // vendor's chips is not meant for this one.
    let is_borrowed = |names: &[String]| rules.borrows_definitions && names.iter().all(is_foreign);
    let rank = |names: &[String]| match names {
        _ if names.iter().any(is_ours) => Some(0),
        [] => Some(1),
        _ => (chips.is_empty() || is_borrowed(names)).then_some(2),
    };
    let best = definitions.iter().filter_map(|(names, _)| rank(names)).min();
    let chosen = definitions.iter().filter(|(names, _)| best.is_some() && rank(names) == best);
    chosen.map(|(_, expression)| expression.clone()).collect()
}
