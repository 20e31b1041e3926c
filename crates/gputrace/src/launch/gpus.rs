//! What the back ends need of each run.

use std::collections::HashMap;
use std::path::Path;

use job::Job;
use sdk::probe::{LaunchNeeds, Readiness, Vendor};

use crate::display;
use crate::probe::{self, Probe};

pub struct GpuSetup {
    pub(super) back_ends: Vec<LaunchNeeds>,
    is_needed: bool,
}

impl GpuSetup {
    /// Returns a setup for each job. Jobs that look for a library in the same places share the answer.
    pub(super) fn of_each(jobs: &[Job], injector: &Path, program: &Path) -> Vec<Self> {
        let mut libraries = HashMap::new();
        let of_job = |Job { request, .. }: &Job| {
            let search = probe::search(request);
            let mut back_ends = Vec::new();
            for platform in sdk::probe::platforms(&search) {
                let vendor = platform.vendor().name;
                let find = || Probe::start(search.clone(), program)?.library_path(vendor);
                let mut library =
                    || libraries.entry((vendor, search.clone())).or_insert_with(find).clone();
                back_ends.push(platform.launch_needs(injector, request, &mut library));
            }
            Self { back_ends, is_needed: request.needs_gpu() }
        };
        let setups: Vec<_> = jobs.iter().map(of_job).collect();
        if setups.iter().any(|setup| setup.falls_short_of(Readiness::NoLibrary)) {
            display::warning(&no_gpu_found());
        }
        setups
    }

    /// Whether the job needs a GPU, and none can be traced.
    pub fn gpu_is_missing(&self) -> bool {
        self.falls_short_of(Readiness::Ready)
    }

    fn falls_short_of(&self, level: Readiness) -> bool {
        self.is_needed && self.back_ends.iter().all(|needs| needs.readiness < level)
    }
}

pub fn no_gpu_found() -> String {
    let each =
        |part: fn(&Vendor) -> &str| Vec::from_iter(sdk::probe::vendors().into_iter().map(part));
    format!(
        "no GPU was found ({} are missing), so only markers can be traced. Install the driver, or in a container pass `{}`",
        each(|vendor| vendor.device_node).join(" and "),
        each(|vendor| vendor.container_flag).join("` or `")
    )
}
