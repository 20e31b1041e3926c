//! AMD's names for a hardware counter across its instances, such as `TCC_HIT_sum` and `TCC_HIT[0]`.
//!
//! Any hardware counter can take these endings, so their entries are made on demand.

use crate::{Entry, Meaning};

/// The hardware blocks, whose names start those of their counters. Derived counters have no instances.
const BLOCKS: [&str; 12] =
    ["CPC", "CPF", "GL2C", "GRBM", "SPI", "SQ", "SQC", "TA", "TCA", "TCC", "TCP", "TD"];
/// AMD's endings other than `_sum`, each with the suffix that asks a chip for the same.
const STATISTICS: [(&str, &str); 3] = [("_avr", ".avg"), ("_min", ".min"), ("_max", ".max")];

/// Which of a counter's instances a name asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instances {
    Sum,
    /// One of [`STATISTICS`].
    Statistic {
        ending: &'static str,
        suffix: &'static str,
    },
    Single(u32),
}

impl Instances {
    /// Takes the ending off a hardware counter's name, if it has one.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let (block, _) = name.split_once('_')?;
        if !BLOCKS.iter().any(|known| known.eq_ignore_ascii_case(block)) {
            return None;
        }
        if let Some((counter, index)) = name.strip_suffix(']').and_then(|rest| rest.split_once('['))
        {
            return Some((counter, Self::Single(index.parse().ok()?)));
        }
        let (counter, written) = name.split_at(name.rfind('_')?);
        if written.eq_ignore_ascii_case("_sum") {
            return Some((counter, Self::Sum));
        }
        let (ending, suffix) =
            STATISTICS.into_iter().find(|(ending, _)| ending.eq_ignore_ascii_case(written))?;
        Some((counter, Self::Statistic { ending, suffix }))
    }

    /// The entry for these instances of `counter`, whose own entry is `whole`.
    pub fn entry(self, counter: &str, whole: &Entry) -> Entry {
        let measured = |formula| Meaning { formulas: vec![formula], ..Meaning::default() };
        let refused = |why: &str| Meaning { refused: Some(why.into()), ..Meaning::default() };
        let whole_on_nvidia = whole.meaning("nvidia");
        let (ending, on_nvidia, on_amd) = match self {
            // A bare name already means the sum.
            Self::Sum => ("_sum".into(), whole_on_nvidia.clone(), measured(counter.into())),
            Self::Statistic { ending, suffix } => (
                ending.into(),
                refused(
                    "NVIDIA divides its hardware into other instances, so only their sum compares",
                ),
                measured(format!("{counter}{suffix}")),
            ),
            Self::Single(index) => {
                let why =
                    "single instances cannot be collected. A name with no index gives their sum";
                (format!("[{index}]"), refused(why), refused(why))
            }
        };
        // If the whole counter has no equivalent, its reason is the one to give.
        let on_nvidia =
            if whole_on_nvidia.formulas.is_empty() { whole_on_nvidia.clone() } else { on_nvidia };
        Entry {
            names: vec![format!("{counter}{ending}")],
            meanings: [("nvidia", on_nvidia), ("amd", on_amd)].into(),
            ..whole.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_hardware_counter_with_a_whole_ending_splits() {
        assert_eq!(Instances::split("tcc_hit_SUM"), Some(("tcc_hit", Instances::Sum)));
        assert_eq!(Instances::split("TCC_HIT[15]"), Some(("TCC_HIT", Instances::Single(15))));
        for name in ["TCC_HIT", "TCC_HIT[]", "TCC_HIT[x]", "TCC_HIT[0", "FETCH_SIZE_sum", "TCC_é"]
        {
            assert_eq!(Instances::split(name), None, "{name}");
        }
    }
}
