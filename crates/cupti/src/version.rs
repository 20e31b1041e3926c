//! Releases of CUPTI and of the driver, and how CUPTI's releases differ.

/// A CUDA release, such as 13.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Takes what `cuptiGetVersion` gives, which before 13.0 was a running number.
    pub fn of_cupti(number: u32) -> Self {
        match number {
            130_000.. => Self::new(number / 10_000, number / 100 % 100),
            27.. => Self::new(12, 9),
            25..=26 => Self::new(12, 8),
            20..=24 => Self::new(12, number - 18),
            // 12.0 and 12.1 both kept the number of 11.8, and only their sonames tell them from it.
            18..=19 => Self::new(12, 1),
            _ => Self::new(11, 0),
        }
    }

    /// Takes what `cuDriverGetVersion` gives.
    pub fn of_driver(number: u32) -> Self {
        Self::new(number / 1000, number % 1000 / 10)
    }
}

/// What a release of CUPTI can do. These say nothing about a driver's version.
impl Version {
    /// Whether a copy's record says how many copies of a batch it stands for.
    pub fn counts_batched_copies(self) -> bool {
        self >= Self::new(12, 8)
    }

    /// Whether a whole graph's record says where the graph ended.
    pub fn locates_graph_ends(self) -> bool {
        self >= Self::new(12, 4)
    }

    /// Whether a callback pairs the nodes of an updated graph with their replacements.
    pub fn reports_node_updates(self) -> bool {
        self.major >= 13
    }

    pub fn traces_conditional_nodes(self) -> bool {
        self >= Self::new(12, 6)
    }

    /// Earlier releases have a shorter record for each sampled instruction.
    pub fn samples_program_counters(self) -> bool {
        self >= Self::new(12, 4)
    }

    /// Whether work in a conditional node has its launch's correlation id, and not 0.
    pub fn correlates_conditional_nodes(self) -> bool {
        self >= Self::new(13, 1)
    }

    /// In later releases, a graph that has a disabled node breaks the profiler for good if it is replayed, or even
    /// traced serially.
    pub fn counts_around_disabled_nodes(self) -> bool {
        self <= Self::new(13, 0)
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuptis_numbers_are_read_as_its_wheels_are_named() {
        let numbers = [18, 22, 23, 24, 26, 28, 130_001, 130_202, 130_501];
        assert_eq!(
            numbers.map(|number| Version::of_cupti(number).to_string()),
            ["12.1", "12.4", "12.5", "12.6", "12.8", "12.9", "13.0", "13.2", "13.5"]
        );
    }
}
