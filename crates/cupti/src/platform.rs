//! What NVIDIA's driver and CUPTI say about the machine.

use std::path::{Path, PathBuf};

use backend::{
    Answer, Check, CounterRules, FoundLibrary, LaunchNeeds, Oracle, Platform, Readiness, Survey,
    Vendor,
};
use model::{NativeCounter, Request};

use crate::counter_collection::{self, Chip, sass_metrics};
use crate::driver::{self, Driver};
use crate::locate::{self, Search};

static NVIDIA: Vendor = Vendor {
    name: "NVIDIA",
    runtime: "CUDA",
    library: "CUPTI",
    device_node: "/dev/nvidiactl",
    container_flag: "--gpus all",
    blind_spot: None,
    counters: CounterRules {
        vocabulary: "nvidia",
        chip_prefix: "",
        native_mark: "__",
        can_replay: true,
        plans_for_absent_chips: true,
        borrows_definitions: true,
        is_costly: counter_collection::is_costly,
        counts_elapsed_time: counter_collection::counts_elapsed_time,
        counts_by_instruction: sass_metrics::are_needed_for,
    },
};

impl Platform for Search {
    fn vendor(&self) -> &'static Vendor {
        &NVIDIA
    }

    fn seems_present(&self) -> bool {
        driver::has_device_nodes()
    }

    /// The injector finds CUPTI itself, since the program's own copy comes first.
    fn launch_needs(
        &self,
        injector: &Path,
        _request: &Request,
        _library: &mut dyn FnMut() -> Answer<PathBuf>,
    ) -> LaunchNeeds {
        let mut variables = vec![("CUDA_INJECTION64_PATH", injector.into())];
        variables
            .extend(locate::own_prefix().map(|prefix| (locate::PREFIX_VARIABLE, prefix.into())));
        LaunchNeeds {
            readiness: if self.seems_present() { Readiness::Ready } else { Readiness::NoGpu },
            variables,
            ..LaunchNeeds::default()
        }
    }

    fn library_path(&self) -> Answer<PathBuf> {
        Ok(locate::load(self)?.path.clone())
    }

    fn survey(&self) -> Survey {
        let gpus = || {
            let driver = Driver::get()?;
            driver.initialise()?;
            Ok(driver.devices()?)
        };
        let library = || {
            let loaded = locate::load(self)?;
            Ok(FoundLibrary { version: loaded.version.to_string(), path: loaded.path.clone() })
        };
        Survey {
            driver_version: locate::driver_version().map(|version| version.to_string()),
            gpus: gpus(),
            library: library(),
            counter_library: Some(
                locate::path_for_counters(self).ok_or_else(|| locate::counter_advice(self)),
            ),
        }
    }

    fn checks(&self, survey: &Survey) -> Vec<Check> {
        crate::checkup::checks(survey)
    }

    fn chips_present(&self) -> Answer<Vec<String>> {
        Ok(Vec::from_iter(counter_collection::chips_present(self)?))
    }

    fn chips_known(&self) -> Answer<Vec<String>> {
        Ok(Chip::names(self)?)
    }

    fn oracle(&self, chip: &str) -> Answer<Box<dyn Oracle>> {
        Ok(Box::new(Chip::open(self, chip)?))
    }
}

impl Oracle for Chip {
    fn chip(&self) -> &str {
        self.name()
    }

    fn rules(&self) -> &'static CounterRules {
        &NVIDIA.counters
    }

    fn counters(&mut self) -> Answer<Vec<String>> {
        let mut names = Chip::counters(self)?;
        names.extend(sass_metrics::own_counters().map(|counter| counter.name));
        Ok(names)
    }

    fn describe(&mut self, names: &[String]) -> Answer<Vec<NativeCounter>> {
        let describe =
            |name: &String| match sass_metrics::own_counters().find(|own| own.name == *name) {
                Some(own) => Ok(own),
                None => Ok(Chip::describe(self, name)?),
            };
        names.iter().map(describe).collect()
    }

    fn passes(&mut self, raw: &[String]) -> Answer<u32> {
        if !sass_metrics::are_needed_for(raw) {
            return Ok(Chip::passes(self, raw)?);
        }
        match sass_metrics::first_lacking(raw) {
            None => Ok(1),
            Some(other) => Err(format!(
                "the ideal and excess counters come from patched kernels, and cannot share a run with `{other}`. \
                 Give them a --pmc of their own"
            )),
        }
    }
}
