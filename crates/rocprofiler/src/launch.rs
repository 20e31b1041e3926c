//! Making ROCm's runtimes start the injector, or leave it alone.
//!
//! They look for a tool in every process, and abort if they find one and cannot load rocprofiler-sdk.

use std::ffi::OsString;
use std::path::Path;

use backend::{LaunchNeeds, Readiness};
use model::{Collection, Request};

pub const TOOLS: &str = "ROCP_TOOL_LIBRARIES";
/// The older libroctx64 never reaches the SDK, so one of these must be preloaded.
const ROCTX_NAMES: [&str; 3] = [
    "librocprofiler-sdk-roctx.so",
    "librocprofiler-sdk-roctx.so.1",
    "librocprofiler-sdk-roctx.so.0",
];

pub fn untraced(readiness: Readiness, warnings: Vec<String>) -> LaunchNeeds {
    let variables = vec![("ROCPROFILER_REGISTER_ENABLED", "0".into())];
    LaunchNeeds { readiness, variables, warnings, preloads: Vec::new() }
}

pub fn traced(sdk: &Path, injector: &Path, request: &Request) -> LaunchNeeds {
    let mut needs = LaunchNeeds {
        readiness: Readiness::Ready,
        variables: vec![(TOOLS, tools(injector)), ("ROCPROFILER_REGISTER_LIBRARY", sdk.into())],
        ..LaunchNeeds::default()
    };
    // The SDK refuses to sample unless its user has agreed that the feature is a beta.
    needs
        .variables
        .extend(request.sampling.map(|_| ("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "1".into())));
    // ROCTx is preloaded only when needed. It is a C++ library, and loading the system's libstdc++ first can break a
    // program that brings its own.
    if request.needs_markers() || request.collection == Collection::Regions {
        match preloadable_roctx(sdk) {
            Some(roctx) => needs.preloads.push(roctx),
            None => needs.warnings.push(format!(
                "ROCTx markers may be missing: librocprofiler-sdk-roctx.so is not beside {}, or its path has a space or a colon",
                sdk.display()
            )),
        }
    }
    needs
}

fn tools(injector: &Path) -> OsString {
    match std::env::var_os(TOOLS).filter(|earlier| !earlier.is_empty()) {
        // In a list of several tools, the last is ignored unless a colon follows it.
        Some(earlier) => [earlier, injector.into(), OsString::new()].join(":".as_ref()),
        None => injector.into(),
    }
}

fn preloadable_roctx(sdk: &Path) -> Option<String> {
    let beside = ROCTX_NAMES.map(|name| sdk.with_file_name(name));
    let path = beside.into_iter().find(|path| path.exists())?;
    path.into_os_string().into_string().ok().filter(|path| !path.contains([' ', ':']))
}
