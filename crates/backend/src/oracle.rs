//! What a back end knows about counters before any is collected.

use model::NativeCounter;

use crate::Answer;

/// The vendor's library, asked about one chip.
pub trait Oracle {
    fn chip(&self) -> &str;
    fn rules(&self) -> &'static CounterRules;
    /// The names of the chip's counters, without suffixes.
    fn counters(&mut self) -> Answer<Vec<String>>;
    fn describe(&mut self, names: &[String]) -> Answer<Vec<NativeCounter>>;
    /// How many times a kernel must run to collect these raw counters.
    fn passes(&mut self, raw: &[String]) -> Answer<u32>;
}

/// What holds for all of a back end's chips.
pub struct CounterRules {
    /// The name that stands for all of these chips, in the catalogue and in a user's definitions.
    pub vocabulary: &'static str,
    /// What each chip's name starts with, in lower case. A chip belongs to the back end with the longest match.
    pub chip_prefix: &'static str,
    /// What each native counter's name contains. It is empty if no such mark tells a native name from a typo.
    pub native_mark: &'static str,
    /// A kernel can be run several times, to collect more than fits a pass.
    pub can_replay: bool,
    /// The library can plan for a chip that is not in this machine.
    pub plans_for_absent_chips: bool,
    /// The catalogue translates other vendors' names, so a definition for their chips may work too.
    pub borrows_definitions: bool,
    /// Whether collecting this counter makes every dispatch much slower.
    pub is_costly: fn(&str) -> bool,
    /// Whether this counter's value includes the time spent taking a kernel's timestamps.
    pub counts_elapsed_time: fn(&str) -> bool,
    /// Whether these raw counters are counted for each instruction, by patching the kernels' code.
    pub counts_by_instruction: fn(&[String]) -> bool,
}
