//! Questions for all the back ends at once, for gputrace's own launcher and planner.

pub use backend::{
    Answer, Check, FoundLibrary, Health, LaunchNeeds, Platform, Readiness, Survey, Vendor,
};
use backend::{CounterRules, Oracle};

use crate::Search;

pub fn platforms(search: &Search) -> Vec<Box<dyn Platform>> {
    vec![Box::new(search.for_cupti()), Box::new(search.for_rocprofiler())]
}

pub fn vendors() -> Vec<&'static Vendor> {
    platforms(&Search::default()).iter().map(|platform| platform.vendor()).collect()
}

/// The platform whose chip this is, going by its name.
pub fn platform_of(search: &Search, chip: &str) -> Box<dyn Platform> {
    let chip = chip.to_ascii_lowercase();
    let matched = |platform: &dyn Platform| {
        let prefix = platform.vendor().counters.chip_prefix;
        chip.starts_with(prefix).then_some(prefix.len())
    };
    let platforms = platforms(search).into_iter();
    platforms.max_by_key(|platform| matched(&**platform)).expect("there is a back end")
}

pub fn rules_of(chip: &str) -> &'static CounterRules {
    &platform_of(&Search::default(), chip).vendor().counters
}

/// Whether a platform may have chips to plan for.
pub fn can_plan(platform: &dyn Platform) -> bool {
    platform.vendor().counters.plans_for_absent_chips || platform.seems_present()
}

/// Whether any chip could have a counter of this name. It loads nothing.
pub fn may_be_native(search: &Search, name: &str) -> bool {
    planners(search).any(|platform| name.contains(platform.vendor().counters.native_mark))
}

pub fn counts_elapsed_time(raw: &str) -> bool {
    vendors().iter().any(|vendor| (vendor.counters.counts_elapsed_time)(raw))
}

pub fn chips_present(search: &Search) -> Answer<Vec<String>> {
    chips(planners(search).map(|platform| platform.chips_present()))
}

pub fn chips_known(search: &Search) -> Answer<Vec<String>> {
    chips(planners(search).map(|platform| platform.chips_known()))
}

pub fn oracle(search: &Search, chip: &str) -> Answer<Box<dyn Oracle>> {
    platform_of(search, chip).oracle(chip)
}

fn planners(search: &Search) -> impl Iterator<Item = Box<dyn Platform>> {
    platforms(search).into_iter().filter(|platform| can_plan(&**platform))
}

/// Joins the back ends' lists. It fails only if every back end does, and then with the last one's error.
fn chips(answers: impl Iterator<Item = Answer<Vec<String>>>) -> Answer<Vec<String>> {
    let all = answers.reduce(|earlier, later| match (earlier, later) {
        (Ok(earlier), later) => Ok([earlier, later.unwrap_or_default()].concat()),
        (Err(_), later) => later,
    });
    all.transpose()?.filter(|chips| !chips.is_empty()).ok_or_else(|| "there is no GPU".into())
}
