//! A sandbox with a turn on the GPU, and perhaps a chosen release of CUPTI.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::LazyLock;

use gputrace_tests::cuda::CudaHost;
use gputrace_tests::{Finished, Sandbox, program};

use crate::turns::{Need, Turn};

pub struct OnGpu {
    sandbox: Sandbox,
    /// The flag that names a CUPTI, or nothing.
    cupti: String,
    _turn: Turn,
}

impl OnGpu {
    /// Shares the GPU with other tests, which suits a test that only counts events.
    pub fn shared() -> Self {
        Self::needing(Need::Shared)
    }

    /// Takes the GPU's counters, but shares the GPU. It suits counters that other processes' work cannot change.
    pub fn counting() -> Self {
        Self::needing(Need::Counters)
    }

    /// Takes the whole GPU, for a test that measures times, traffic or free memory.
    pub fn alone() -> Self {
        Self::needing(Need::Alone)
    }

    /// Makes [`CudaHost::profile`] use one of the bundle's releases of CUPTI, such as `13.2`.
    pub fn with_cupti(self, release: &str) -> Self {
        Self { cupti: format!("--cupti {}", cupti_folder(release).display()), ..self }
    }

    fn needing(need: Need) -> Self {
        Self { sandbox: Sandbox::default(), cupti: String::new(), _turn: Turn::wait_for(need) }
    }
}

pub fn cupti_folder(release: &str) -> PathBuf {
    static RELEASES: LazyLock<PathBuf> = LazyLock::new(|| {
        let archive = program("cupti-releases.tar.xz");
        let folder = PathBuf::from(&archive).with_file_name("cupti-releases");
        let sandbox = Sandbox::default();
        Finished::of(sandbox.command("python3 -m tarfile --extract").arg(archive).arg(&folder))
            .succeeded();
        folder
    });
    RELEASES.join(release)
}

impl CudaHost for OnGpu {
    fn profile(&self, flags: &str, program: &str) -> Finished {
        let workloads = if program == "vector-ops" { "@" } else { "@workloads " };
        self.attempt(&format!("{} {flags} -- {workloads}{program}", self.cupti))
    }
}

impl Deref for OnGpu {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
