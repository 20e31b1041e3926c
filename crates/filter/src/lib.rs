//! Choosing processes, calls and dispatches. The injector and the timeline share this, so they agree.

mod names;
mod ranges;
mod scope;
mod selector;
mod shortening;

pub use model::NameStyle;
pub use names::KernelNames;
pub use ranges::OpenRanges;
pub use scope::{CallFilter, pids, takes_process};
pub use selector::Selector;
pub use shortening::{bare_name, shortened_apart};

/// An ECMAScript regular expression, as rocprofv3 takes, which may match anywhere in a text.
#[derive(Clone, Debug)]
pub struct Pattern(Option<regress::Regex>);

impl Pattern {
    pub fn check(pattern: &str) -> Result<(), String> {
        regress::Regex::new(pattern)
            .map(drop)
            .map_err(|error| format!("`{pattern}` is not a regular expression: {error}"))
    }

    /// One that [`Self::check`] refuses matches nothing.
    pub fn new(pattern: &str) -> Self {
        Self(regress::Regex::new(pattern).ok())
    }

    /// One that must match the whole text.
    pub fn whole(pattern: &str) -> Self {
        Self::new(&format!("^(?:{pattern})$"))
    }

    pub fn ignoring_case(pattern: &str) -> Self {
        Self(regress::Regex::with_flags(pattern, "i").ok())
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.find(text).is_some())
    }
}

/// Up to three of `candidates` that are most like `wanted`, best first.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    /// Keeps the comparison, which is quadratic, quick on template names.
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
