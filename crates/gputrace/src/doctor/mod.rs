//! `gputrace doctor`: what this machine has, what it lacks, and whether a measurement comes out right.

mod trial;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use analysis::words::bytes;
use job::Options;
use sdk::probe::{Answer, Check, Health, Platform};

use crate::failure::Result;
use crate::probe::{self, Probe};
use crate::{display, launch, machine};

/// Returns the exit status: 1 if tracing will not work. If a `program` is given, the libraries that it would use are
/// checked.
pub fn doctor(options: &Options, program: &[OsString]) -> Result<u8> {
    let gputrace = machine::own_executable()?;
    let path = program.first().map(|name| launch::find_program(name)).transpose()?;
    let mut search = sdk::Search::default();
    search.cupti = probe::named_cupti(options.cupti.clone());
    search.rocm_root = options.rocm_root.clone();

    let mut worst = Health::Good;
    let mut tell = |check: Check| {
        worst = worst.max(check.health);
        display::check(&check);
    };
    tell(match launch::unpack_injector() {
        Ok(injector) => Check::new(
            "gputrace",
            Health::Good,
            format!("{}, with its injector at {}", env!("CARGO_PKG_VERSION"), injector.display()),
        ),
        Err(failure) => Check::new("gputrace", Health::Broken, failure.message),
    });
    if let Some((path, why)) =
        path.as_ref().and_then(|path| Some((path, launch::file_obstacle(path)?)))
    {
        tell(Check::new(
            "program",
            Health::Broken,
            format!("{} cannot be followed: {why}", path.display()),
        ));
    }
    let platforms = sdk::probe::platforms(&search);
    let has_any = platforms.iter().any(|platform| platform.seems_present());
    if !has_any {
        tell(Check::new("GPU", Health::Broken, launch::no_gpu_found()));
    }
    // With no GPU, what is known of the libraries is still worth hearing.
    for platform in platforms.iter().filter(|platform| {
        platform.seems_present() || !has_any && sdk::probe::can_plan(&***platform)
    }) {
        let (checks, libraries) =
            examine(&**platform, &search, path.as_deref().unwrap_or(&gputrace));
        checks.into_iter().for_each(&mut tell);
        match libraries {
            Some(libraries) if platform.vendor().name == vector_ops::VENDOR => {
                tell(trial::tracing(&gputrace, &libraries.tracing));
                tell(trial::counters(&gputrace, &libraries.counters));
            }
            Some(_) => tell(Check::new(
                "measuring",
                Health::Limited,
                "not tried, as gputrace has no sample for this GPU",
            )),
            None => {}
        }
    }
    Ok((worst == Health::Broken).into())
}

/// The vendor's libraries that a run would use.
struct Libraries {
    tracing: PathBuf,
    counters: PathBuf,
}

/// Checks one vendor's driver, GPUs and library. Also returns the libraries, if there is a GPU to use them on.
fn examine(
    platform: &dyn Platform,
    search: &sdk::Search,
    program: &Path,
) -> (Vec<Check>, Option<Libraries>) {
    let vendor = platform.vendor();
    let survey =
        match Probe::start(search.clone(), program).and_then(|probe| probe.survey(vendor.name)) {
            Ok(survey) => survey,
            Err(why) => return (vec![Check::new(vendor.library, Health::Broken, why)], None),
        };
    let driver = survey
        .driver_version
        .iter()
        .map(|version| format!("{}'s, for {} {version}", vendor.name, vendor.runtime));
    let mut checks: Vec<_> = driver.map(|text| Check::new("driver", Health::Good, text)).collect();
    match &survey.gpus {
        Ok(gpus) => checks.extend(gpus.iter().map(|gpu| {
            let memory = bytes(gpu.memory_bytes as f64);
            Check::new(
                "GPU",
                Health::Good,
                format!("{}: {} ({}), {memory}", gpu.ordinal, gpu.product, gpu.architecture),
            )
        })),
        Err(why) => checks.push(Check::new("driver", Health::Broken, why)),
    }
    checks.push(match &survey.library {
        Ok(library) => Check::new(
            vendor.library,
            Health::Good,
            format!("{} at {}", library.version, library.path.display()),
        ),
        Err(why) => Check::new(vendor.library, Health::Broken, why),
    });
    if survey.gpus.is_ok() {
        checks.extend(platform.checks(&survey));
    }
    let libraries = survey.gpus.and(survey.library).ok().map(|library| {
        let counters =
            survey.counter_library.and_then(Answer::ok).unwrap_or_else(|| library.path.clone());
        Libraries { tracing: library.path, counters }
    });
    (checks, libraries)
}
