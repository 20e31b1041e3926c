//! What ROCm says about the machine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use backend::{
    Answer, Check, CounterRules, FoundLibrary, LaunchNeeds, Oracle, Platform, Readiness, Survey,
    Vendor,
};
use model::{Device, Request};

use crate::chip::Chip;
use crate::locate::{Loaded, Search};
use crate::{Error, Result, abi, agents, checkup, launch, registration};

pub static AMD: Vendor = Vendor {
    name: "AMD",
    runtime: "ROCm",
    library: "rocprofiler-sdk",
    device_node: "/dev/kfd",
    container_flag: "--device /dev/kfd",
    blind_spot: Some(
        "a HIP that was built without rocprofiler-register, as Debian's and conda's are, cannot be traced",
    ),
    counters: CounterRules {
        vocabulary: "amd",
        chip_prefix: "gfx",
        native_mark: "",
        can_replay: false,
        plans_for_absent_chips: false,
        borrows_definitions: false,
        is_costly: |_| false,
        counts_elapsed_time: |_| false,
        counts_by_instruction: |_| false,
    },
};

/// Only ROCm's own build of the driver has this file. The driver that comes with Linux does not.
const DRIVER_VERSION_FILE: &str = "/sys/module/amdgpu/version";

impl Search {
    /// Nothing can be asked of the SDK until it has started.
    fn started(&self) -> Result<&'static Loaded> {
        let loaded = self.load()?;
        registration::start_now(self.root.as_deref(), || {})?;
        Ok(loaded)
    }

    fn gpus(&self) -> Result<Vec<(u64, Device)>> {
        agents::gpus(&self.started()?.api)
    }
}

impl Platform for Search {
    fn vendor(&self) -> &'static Vendor {
        &AMD
    }

    /// If the user names a ROCm installation, a GPU is assumed to be there.
    fn seems_present(&self) -> bool {
        self.root.is_some() || Path::new(AMD.device_node).exists()
    }

    fn launch_needs(
        &self,
        injector: &Path,
        request: &Request,
        library: &mut dyn FnMut() -> Answer<PathBuf>,
    ) -> LaunchNeeds {
        match self.seems_present().then(library) {
            None => launch::untraced(Readiness::NoGpu, Vec::new()),
            Some(Err(why)) => {
                let warning = format!("AMD GPUs are not traced: {why}");
                launch::untraced(Readiness::NoLibrary, vec![warning])
            }
            Some(Ok(sdk)) => launch::traced(&sdk, injector, request),
        }
    }

    fn library_path(&self) -> Answer<PathBuf> {
        Ok(self.load()?.path.clone())
    }

    fn survey(&self) -> Survey {
        let gpus = || Ok(self.gpus()?.into_iter().map(|(_, gpu)| gpu).collect());
        let library = || {
            let path = self.started()?.path.clone();
            Ok(FoundLibrary { version: abi::dotted(registration::version()?), path })
        };
        let driver_version = std::fs::read_to_string(DRIVER_VERSION_FILE).ok();
        Survey {
            driver_version: driver_version.map(|version| version.trim().to_owned()),
            gpus: gpus(),
            library: library(),
            counter_library: None,
        }
    }

    fn checks(&self, survey: &Survey) -> Vec<Check> {
        checkup::checks(survey)
    }

    /// A GPU whose render node cannot be opened has no name, and some integrated ones have no counters.
    fn chips_present(&self) -> Answer<Vec<String>> {
        let api = &self.started()?.api;
        let gpus = self.gpus()?;
        let mut names = BTreeSet::new();
        for (agent, gpu) in gpus.iter().filter(|(_, gpu)| !gpu.architecture.is_empty()) {
            match Chip::of_agent(api, *agent, gpu) {
                // SDK 0.4 gives no error for a chip that has no counters.
                Ok(chip) if !chip.has_counters() => {}
                Ok(chip) => names.extend([chip.chip().to_owned()]),
                Err(error) if error.is_status("AGENT_ARCH_NOT_SUPPORTED") => {}
                Err(error) => return Err(error.into()),
            }
        }
        if names.is_empty() && !gpus.is_empty() {
            return Err(Error::NoCounters.into());
        }
        Ok(Vec::from_iter(names))
    }

    fn chips_known(&self) -> Answer<Vec<String>> {
        self.chips_present()
    }

    fn oracle(&self, chip: &str) -> Answer<Box<dyn Oracle>> {
        let found = self.gpus()?.into_iter().find(|(_, gpu)| gpu.architecture == chip);
        let (agent, gpu) = found.ok_or_else(|| Error::Lacks(format!("GPU {chip}")))?;
        Ok(Box::new(Chip::of_agent(&self.load()?.api, agent, &gpu)?))
    }
}
