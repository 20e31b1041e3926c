//! The back ends: finding out which the machine has, and starting them.

use std::path::PathBuf;

use backend::{Backend, Platform, Selection};

use crate::hub::Hub;
use crate::{Error, Result};

/// Where to look for the vendors' libraries, if not in the usual places.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Search {
    /// CUPTI, or a folder that holds it.
    pub cupti: Option<PathBuf>,
    pub rocm_root: Option<PathBuf>,
    /// The program whose Python environment to look in, if it is not this process.
    pub program: Option<PathBuf>,
    /// Prefer a CUPTI that gives counters with this driver, even to the program's own copy.
    pub for_counters: bool,
}

impl Search {
    pub(crate) fn for_cupti(&self) -> cupti::Search {
        cupti::Search {
            explicit: self.cupti.clone(),
            program: self.program.clone(),
            for_counters: self.for_counters,
        }
    }

    pub(crate) fn for_rocprofiler(&self) -> rocprofiler::Search {
        rocprofiler::Search { root: self.rocm_root.clone(), program: self.program.clone() }
    }

    pub(crate) fn has_amd(&self) -> bool {
        self.for_rocprofiler().seems_present()
    }
}

pub(crate) fn running() -> impl Iterator<Item = &'static dyn Backend> {
    let nvidia = cupti::Tracer::running().map(|tracer| tracer as &dyn Backend);
    nvidia.into_iter().chain(rocprofiler::Tracer::running().map(|tracer| tracer as &dyn Backend))
}

/// Starts the back ends of a process that traces itself. It fails only if no back end starts.
pub(crate) fn start_present(search: &Search) -> Result<()> {
    let nvidia = cupti::Tracer::start(&search.for_cupti(), Hub::get(), false).map(drop);
    match (nvidia, search.has_amd().then(|| start_amd_now(search))) {
        (Err(error), None) => Err(error.into()),
        (Err(_), Some(Err(error))) => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn start_amd_now(search: &Search) -> rocprofiler::Result<()> {
    rocprofiler::start_now(search.rocm_root.as_deref(), || drop(start_amd(None)))?;
    start_amd(None)
}

pub(crate) fn start_amd(only: Option<Selection>) -> rocprofiler::Result<()> {
    let is_shared = cupti::has_device_nodes() || cupti::Tracer::running().is_some();
    rocprofiler::Tracer::start(|| rocprofiler::Setup { sink: Hub::get(), only, is_shared })
        .map(drop)
}

impl From<cupti::Error> for Error {
    fn from(error: cupti::Error) -> Self {
        if let cupti::Error::Taken(holder) = error {
            Self::Taken(holder)
        } else {
            Self::Vendor(error.to_string())
        }
    }
}

impl From<rocprofiler::Error> for Error {
    fn from(error: rocprofiler::Error) -> Self {
        Self::Vendor(error.to_string())
    }
}
