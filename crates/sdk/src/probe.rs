//! Questions about the machine's GPUs and their counters, for gputrace's own planner.

use std::path::PathBuf;

use counters::{Oracle, Vendor};
pub use cupti::{counts_elapsed_time, is_costly};
use record::NativeCounter;

use crate::{Result, Search};

/// These two load nothing, so they are quick but not certain.
pub fn nvidia_seems_present() -> bool {
    cupti::has_device_nodes()
}

pub fn amd_seems_present(search: &Search) -> bool {
    search.has_amd()
}

/// Succeeds if there is an NVIDIA GPU, and a library to trace it with.
pub fn check_cuda(search: &Search) -> Result<()> {
    Ok(cupti::check_tracing(&search.for_cupti())?)
}

/// rocprofiler-sdk, and the ROCTx library that goes with it.
pub fn find_rocm(search: &Search) -> Result<(PathBuf, Option<PathBuf>)> {
    Ok(rocprofiler::find(search.rocm_root.as_deref(), search.program.as_deref())
        .map(|found| (found.sdk, found.roctx))?)
}

pub fn chips_present(search: &Search) -> Result<Vec<String>> {
    chips(search, cupti::chips_present(&search.for_cupti()).map(Vec::from_iter))
}

/// CUPTI can plan for chips that are not here, and rocprofiler-sdk cannot.
pub fn chips_known(search: &Search) -> Result<Vec<String>> {
    chips(search, cupti::Chip::names(&search.for_cupti()))
}

fn chips(search: &Search, nvidia: cupti::Result<Vec<String>>) -> Result<Vec<String>> {
    let amd = || {
        rocprofiler::find(search.rocm_root.as_deref(), search.program.as_deref())?;
        rocprofiler::Chip::names(search.rocm_root.as_deref())
    };
    let chips = search.ask_both(nvidia, amd)?.concat();
    if chips.is_empty() { Err(crate::Error::Vendor("there is no GPU".into())) } else { Ok(chips) }
}

pub fn oracle(search: &Search, chip: &str) -> Result<Box<dyn Oracle>> {
    let library = match Vendor::of(chip) {
        Vendor::Nvidia => Library::Nvidia(cupti::Chip::open(&search.for_cupti(), chip)?),
        Vendor::Amd => Library::Amd(rocprofiler::Chip::open(search.rocm_root.as_deref(), chip)?),
    };
    Ok(Box::new(Chip { name: chip.into(), library }))
}

struct Chip {
    name: String,
    library: Library,
}

enum Library {
    Nvidia(cupti::Chip),
    Amd(rocprofiler::Chip),
}

fn failed(error: impl ToString) -> counters::Error {
    counters::Error::Vendor(error.to_string())
}

impl Oracle for Chip {
    fn chip(&self) -> &str {
        &self.name
    }

    fn counters(&mut self) -> counters::Result<Vec<String>> {
        match &self.library {
            Library::Nvidia(chip) => chip.counters().map_err(failed),
            Library::Amd(chip) => Ok(chip.counters()),
        }
    }

    fn describe(&mut self, names: &[String]) -> counters::Result<Vec<NativeCounter>> {
        let describe = |name: &String| match &self.library {
            Library::Nvidia(chip) => chip.describe(name).map_err(failed),
            Library::Amd(chip) => chip.describe(name).map_err(failed),
        };
        names.iter().map(describe).collect()
    }

    fn passes(&mut self, raw: &[String]) -> counters::Result<u32> {
        match &self.library {
            Library::Nvidia(chip) => chip.passes(raw).map_err(failed),
            Library::Amd(chip) => chip.passes(raw).map_err(failed),
        }
    }

    fn is_costly(&self, raw: &str) -> bool {
        is_costly(raw)
    }
}
