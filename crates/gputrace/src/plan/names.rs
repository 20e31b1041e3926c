//! Checking the counter names of all rows, so that one run reports them all.

use counters::{Catalogue, Error, Planner};
use job::{Counters, Job, Row};

use super::vocabulary;
use crate::display;
use crate::failure::{Failure, Result};

/// Refuses the names that no chip could have. It needs no GPU, and loads no vendor's library.
pub fn check_spelling(jobs: &[Job], search: &sdk::Search) -> Result<()> {
    let catalogue = vocabulary::load(jobs, &[])?;
    let may_be_native = |name: &str| sdk::probe::may_be_native(search, name);
    let mut refusals = Refusals::default();
    for row in jobs.iter().filter_map(|job| job.row.as_ref()) {
        let errors: Vec<_> = written_names(&catalogue, row, &mut refusals)
            .iter()
            .filter_map(|name| catalogue.check_plausible(name, may_be_native).err())
            .collect();
        refusals.add_errors(row, &errors);
    }
    refusals.into_result()
}

/// Returns the jobs with only the counters that the chips can measure, and with sets replaced by their names.
///
/// A file written for an AMD GPU nearly always has a counter that another chip lacks. Such a counter is
/// left out with a warning, so that the rest of the file is still of use. Any other bad name is an error.
pub fn keep_measurable(
    mut jobs: Vec<Job>,
    catalogue: &Catalogue,
    planner: &mut Planner,
) -> Result<Vec<Job>> {
    let mut refusals = Refusals::default();
    let mut left_out = Vec::new();
    for job in &mut jobs {
        let Some(row) = &mut job.row else { continue };
        let is_set = matches!(row.counters, Counters::Set(_));
        let is_optional = |name: &str| !is_set && catalogue.is_amds(name);
        let mut measurable = Vec::new();
        let mut missing = Vec::new();
        let mut errors = Vec::new();
        for name in written_names(catalogue, row, &mut refusals) {
            match planner.check(&name) {
                Ok(()) => measurable.push(name),
                Err(Error::Vendor(why)) => {
                    return Err(Failure::bad_input(format!("{}: {why}", row.origin)));
                }
                Err(error @ Error::Unavailable { .. }) if is_optional(&name) => missing.push(error),
                Err(error) => errors.push(error),
            }
        }
        if let Counters::Set(set) = &row.counters {
            for sentence in sentences(&errors) {
                display::note(&format!("left out of the set {set}: {sentence}"));
            }
            if !planner.can_replay() && job.planning.replay_mode.is_none() {
                measurable = fit_one_pass(set, measurable, planner)?;
            }
            row.origin = format!("the set {set}");
        } else {
            refusals.add_errors(row, &errors);
        }
        if job.launch.strict {
            for sentence in sentences(&missing) {
                refusals.add(row, &format!("--strict leaves nothing out, and {sentence}"));
            }
        }
        left_out.extend(missing);
        narrow(row, measurable);
    }
    refusals.into_result()?;

    let reasons = sentences(&left_out);
    if jobs.iter().filter_map(|job| job.row.as_ref()).all(is_empty) {
        return Err(Failure::bad_input(message("no counter is left to collect", &reasons)));
    }
    let consequences = remove_empty_rows(&mut jobs);
    if !reasons.is_empty() || !consequences.is_empty() {
        display::warning(&message("some counters are left out", &[reasons, consequences].concat()));
    }
    Ok(jobs)
}

/// The first of a set's counters that fit one pass together. The program is not run again unless the user asks for that.
fn fit_one_pass(set: &str, names: Vec<String>, planner: &mut Planner) -> Result<Vec<String>> {
    let mut fitting = Vec::new();
    let mut left_out = Vec::new();
    for name in names {
        fitting.push(name);
        if !planner.fits(&fitting).map_err(Failure::bad_input)? {
            left_out.extend(fitting.pop());
        }
    }
    if !left_out.is_empty() {
        display::note(&format!(
            "left out of the set {set}: `{}` would need another pass. `--replay-mode application` runs the program again for that",
            left_out.join("`, `")
        ));
    }
    Ok(fitting)
}

/// Leaves only `measurable` in the row. A group of a rotation that has none of them loses its turn.
fn narrow(row: &mut Row, measurable: Vec<String>) {
    match &mut row.counters {
        Counters::Rotation { turns, .. } => {
            turns.iter_mut().for_each(|turn| turn.retain(|name| measurable.contains(name)));
            turns.retain(|turn| !turn.is_empty());
        }
        counters => *counters = Counters::Names(measurable),
    }
}

fn is_empty(row: &Row) -> bool {
    match &row.counters {
        Counters::Names(names) => names.is_empty(),
        Counters::Rotation { turns, .. } => turns.is_empty(),
        Counters::Set(_) => false,
    }
}

/// Removes the rows that have no counter left, and their jobs unless those also trace. The other
/// jobs keep their folders. Returns a sentence about each row that it removed.
fn remove_empty_rows(jobs: &mut Vec<Job>) -> Vec<String> {
    let mut consequences = Vec::new();
    jobs.retain_mut(|job| {
        let Some(row) = job.row.take_if(|row| is_empty(row)) else { return true };
        let traces = !job.request.domains.is_empty();
        let fate = if traces { "only traces" } else { "is skipped" };
        consequences.push(format!("nothing is left of {}, so {} {fate}", row.origin, job.folder));
        traces
    });
    consequences
}

fn message(headline: &str, details: &[String]) -> String {
    if details.is_empty() { headline.into() } else { format!("{headline}: {}", details.join("; ")) }
}

/// The counter names that a row asks for. A set that does not exist has no names, and adds to `refusals`.
fn written_names(catalogue: &Catalogue, row: &Row, refusals: &mut Refusals) -> Vec<String> {
    match &row.counters {
        Counters::Names(names) => names.clone(),
        Counters::Rotation { turns, .. } => turns.concat(),
        Counters::Set(set) => catalogue.sets().get(set).cloned().unwrap_or_else(|| {
            let known: Vec<_> = catalogue.sets().keys().map(String::as_str).collect();
            refusals
                .add(row, &format!("there is no set `{set}`. The sets are {}", known.join(", ")));
            Vec::new()
        }),
    }
}

/// What is wrong with the rows, each message with the place where its row was written.
#[derive(Default)]
struct Refusals(Vec<String>);

impl Refusals {
    fn add(&mut self, row: &Row, why: &str) {
        let message = format!("{}: {why}", row.origin);
        // A `--pmc` row is repeated for each job of an input file that has no rows of its own.
        if !self.0.contains(&message) {
            self.0.push(message);
        }
    }

    fn add_errors(&mut self, row: &Row, errors: &[Error]) {
        sentences(errors).iter().for_each(|sentence| self.add(row, sentence));
    }

    /// Each message gets a line of its own. The last is left for the caller to show.
    fn into_result(mut self) -> Result<()> {
        let Some(last) = self.0.pop() else { return Ok(()) };
        self.0.iter().for_each(|message| display::error(message));
        Err(Failure::bad_input(last))
    }
}

/// Words the errors. Counters that a chip cannot measure for the same reason share a sentence.
fn sentences(errors: &[Error]) -> Vec<String> {
    let mut groups: Vec<(&Error, Vec<&str>)> = Vec::new();
    for error in errors {
        let Error::Unavailable { name, .. } = error else {
            groups.push((error, Vec::new()));
            continue;
        };
        match groups.iter_mut().find(|(first, _)| cause(first) == cause(error)) {
            Some((_, names)) if names.contains(&name.as_str()) => {}
            Some((_, names)) => names.push(name),
            None => groups.push((error, vec![name])),
        }
    }
    let sentence = |(first, names): (&Error, Vec<&str>)| match cause(first) {
        Some((chip, why)) => {
            format!("`{}` cannot be measured on {chip}: {why}", names.join("`, `"))
        }
        None => first.to_string(),
    };
    groups.into_iter().map(sentence).collect()
}

/// The chip that cannot measure a counter, and the reason.
fn cause(error: &Error) -> Option<(&str, &str)> {
    match error {
        Error::Unavailable { chip, why, .. } => Some((chip, why)),
        _ => None,
    }
}
