//! Choosing processes, calls and dispatches. The injector and the timeline share this, so they agree.

mod names;
mod pattern;
mod ranges;
mod scope;
mod selector;
mod shortening;

pub use model::NameStyle;
pub use names::{KernelNames, comparable_name};
pub use pattern::{Pattern, abandoned_match};
pub use ranges::OpenRanges;
pub use scope::{CallFilter, pids, takes_process};
pub use selector::Selector;
pub use shortening::{bare_name, shortened_apart};

/// Up to three of `candidates` that are most like `wanted`, best first.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    /// The comparison takes quadratic time, so this limit keeps it quick on long template names.
    const COMPARED_CHARACTERS: usize = 200;
    let fold =
        |name: &str| name.chars().take(COMPARED_CHARACTERS).collect::<String>().to_lowercase();
    let wanted = fold(wanted);
    let likeness = |candidate: &str| {
        let candidate = fold(candidate);
        let contains = if candidate.contains(&wanted) { 0.5 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&wanted, &candidate) + contains
    };
    let mut scored: Vec<_> =
        candidates.into_iter().map(|candidate| (likeness(candidate), candidate)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    let good_enough = scored.first().map_or(0.0, |best| best.0 * 0.75);
    scored
        .into_iter()
        .take(3)
        .filter(|(score, _)| *score >= good_enough)
        .map(|(_, name)| name)
        .collect()
}
