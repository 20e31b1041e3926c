//! What was measured at single instructions inside kernels.

use serde::{Deserialize, Serialize};

use super::Placement;
use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::supplements::supplement;
use crate::{Domain, Request};

pub(super) const INSTRUCTION_VALUES: Declaration =
    supplement("instruction_values", Domain::Kernel, Condition::If(Request::measures_instructions));
pub(super) const WAVE_SAMPLE: Declaration =
    supplement("wave_sample", Domain::Kernel, Condition::If(|request| request.sampling.is_some()));

/// The samples or the exact counts of one function's instructions, added up over the record's span.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstructionValues {
    /// The id of a [`crate::GpuFunction`].
    pub function: u32,
    pub device: u32,
    /// How many launches of the function were counted. Samples do not know their launches, and have 0.
    pub launches: u64,
    /// The cycles between two samples on one compute unit. It is 0 for counts, and where it is not known.
    pub period_cycles: u64,
    pub values: Vec<InstructionValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstructionValue {
    /// The instruction's distance in bytes from the start of its function.
    pub offset: u32,
    /// The id of a [`crate::Metadata::InstructionMetric`].
    pub metric: u32,
    pub value: u64,
}

/// The names that a [`crate::Metadata::InstructionMetric`] can have.
pub mod instruction_metrics {
    /// A name that begins with this counts samples. The rest of it is the vendor's word for why the wave waited.
    pub const STALL_PREFIX: &str = "stall_";
    /// The samples at which the wave's scheduler issued nothing at all. Their total is kept at offset 0.
    pub const IDLE_SAMPLES: &str = "idle_samples";
    /// How often a wave ran the instruction, and how many threads took part.
    pub const INSTRUCTIONS: &str = "instructions";
    pub const THREAD_INSTRUCTIONS: &str = "thread_instructions";
    /// The 32-byte sectors of global memory that were accessed, and the fewest that could hold the same data.
    pub const SECTORS: &str = "sectors";
    pub const IDEAL_SECTORS: &str = "ideal_sectors";
    /// The passes through shared memory, and the number that there would be with no bank conflicts.
    pub const WAVEFRONTS: &str = "wavefronts";
    pub const IDEAL_WAVEFRONTS: &str = "ideal_wavefronts";
    /// The sectors of local memory, which holds spilled registers and arrays on the stack.
    pub const LOCAL_SECTORS: &str = "local_sectors";
}

/// One sample of one wave, as AMD's GPUs give it. The record has the correlation id of the kernel's launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaveSample {
    /// The vendor's id of the code that ran. If it is 0, the code is not known, and `offset` is an address.
    pub code_object: u64,
    pub offset: u64,
    /// A bit for each of the wave's threads that was active.
    pub exec_mask: u64,
    /// Where on the chip the wave ran, packed as rocprofiler-sdk packs it.
    pub hardware_id: u64,
    pub workgroup: [u32; 3],
    pub wave_in_workgroup: u8,
    /// Only stochastic sampling gives the issue state.
    pub issue: Option<IssueState>,
}

/// Whether a sampled wave's instruction was issued, and why not. The numbers are rocprofiler-sdk's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueState {
    pub was_issued: bool,
    pub instruction_type: u8,
    /// How many waves were on the compute unit.
    pub wave_count: u32,
    /// The stall reason and the state of the arbiter, packed as rocprofiler-sdk packs them.
    pub snapshot: u32,
    pub has_memory_counters: bool,
}

impl RecordBody for WaveSample {
    fn name(&self) -> Name<'_> {
        Name::Fixed(self.operation())
    }

    fn operation(&self) -> &'static str {
        if self.issue.is_some() { "stochastic" } else { "host_trap" }
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    fn renumber(&mut self, _: &mut impl Renumber) -> Option<()> {
        Some(())
    }
}
