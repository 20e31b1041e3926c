//! Making ROCm's runtimes start the injector, or leave it alone.
//!
//! They look for a tool in every process, and abort if they find one and cannot load rocprofiler-sdk.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use record::{Collection, Request};

use crate::display;
use crate::probe::{self, Probe};

#[derive(Default)]
pub struct Rocm {
    sdk: Option<PathBuf>,
    /// To be preloaded.
    pub roctx: Option<String>,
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
        let Ok((sdk, roctx)) = found else { return Self::default() };
        // It is a C++ library, and loading the system's libstdc++ first can break a program that brings its own.
        let wants_roctx = request.needs_markers() || request.collection == Collection::Regions;
        let roctx = roctx
            .and_then(|path| path.into_os_string().into_string().ok())
            .filter(|path| wants_roctx && !path.contains([' ', ':']));
        if wants_roctx && roctx.is_none() {
            display::warning(&format!(
                "ROCTx markers may be missing: librocprofiler-sdk-roctx.so is not beside {}, or its path has a space or a colon",
                sdk.display()
            ));
        }
        Self { sdk: Some(sdk), roctx }
    }

    pub fn is_usable(&self) -> bool {
        self.sdk.is_some()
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
