//! Making ROCm's runtimes start the injector, or leave it alone.
//!
//! They look for a tool in every process, and abort if they find one and cannot load rocprofiler-sdk.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use record::Request;

use crate::display;
use crate::probe::{self, Probe};

#[derive(Default)]
pub struct Rocm {
    sdk: Option<PathBuf>,
    roctx: Option<PathBuf>,
}

impl Rocm {
    pub fn find(request: &Request, program: &Path) -> Self {
        let search = probe::search(request);
        if !sdk::probe::amd_seems_present(&search) {
            return Self::default();
        }
        let found = Probe::start(search, program).and_then(|probe| probe.find_rocm());
        let found =
            found.inspect_err(|why| display::warning(&format!("AMD GPUs are not traced: {why}")));
        found.map_or_else(|_| Self::default(), |(sdk, roctx)| Self { sdk: Some(sdk), roctx })
    }

    /// Even with no markers wanted, since a program can pause tracing through it.
    pub fn preload(&self) -> Option<String> {
        let roctx = self.roctx.as_ref()?;
        Some(roctx.to_str()?.to_owned()).filter(|path| !path.contains([' ', ':']))
    }

    pub fn variables(&self, injector: &Path) -> Vec<(&'static str, OsString)> {
        let Some(sdk) = &self.sdk else {
            return vec![("ROCPROFILER_REGISTER_ENABLED", "0".into())];
        };
        let mut tools = super::extended(&[], "ROCP_TOOL_LIBRARIES", injector.into());
        // Of several, the last is ignored unless a colon follows it.
        if tools != injector {
            tools.push(":");
        }
        vec![("ROCP_TOOL_LIBRARIES", tools), ("ROCPROFILER_REGISTER_LIBRARY", sdk.into())]
    }
}
