//! `gputrace demo`: the built-in sample, profiled, and then the summary of a recorded training run.

use std::ffi::OsString;
use std::path::Path;

use capture::Capture;
use include_dir::{Dir, include_dir};
use job::{InputFile, Options, Presentation, Remarks};
use model::Metadata;

use crate::failure::{Failure, Result};
use crate::probe::{self, Probe};
use crate::{display, machine, report_command, run};

/// The hidden subcommand that makes this binary run the sample.
pub const SAMPLE_SUBCOMMAND: &str = "__vector-ops";

const TRACE: &str = "jobs: [{sys_trace: true}]";
const COUNTERS: &str =
    "metrics: [{pmc: [SQ_WAVES, GPUBusy, FETCH_SIZE], kernel_names: divide_kernel}]";
const MARKERS: &str = "jobs: [{marker_trace: true}]";
static RECORDED_SAMPLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/demo/capture.gputrace");
/// The sample is too short to have steps, so those are shown on a run that the tutorial uses too.
static RECORDED_TRAINING: Dir =
    include_dir!("$CARGO_MANIFEST_DIR/../../tests/captures/format-2/advice/slow-loader.gputrace");

pub fn demo(options: &Options) -> Result<u8> {
    let gputrace = machine::own_executable()?;
    let directory = options.output_directory.clone().unwrap_or_else(|| "gputrace-demo".into());
    let step = |folder: &str| Options {
        output_directory: Some(directory.join(folder)),
        stats: options.stats.or(Some(true)),
        ..options.clone()
    };
    let program = [gputrace.clone().into(), OsString::from(SAMPLE_SUBCOMMAND)];
    let profile = |jobs: &str, folder| {
        let mut remarks = Remarks::default();
        let file = InputFile::parse(Path::new("demo.yaml"), jobs.as_bytes(), &mut remarks)?;
        let jobs =
            job::jobs(&step(folder), Some(&file), &machine::surroundings(&program), &mut remarks)?;
        display::remarks(remarks);
        run::run(jobs, &program, &[])
    };

    let mut search = sdk::Search::default();
    search.cupti = probe::named_cupti(options.cupti.clone());
    let survey = Probe::start(search, &gputrace).and_then(|probe| probe.survey(vector_ops::VENDOR));
    let status = match survey.and_then(|survey| survey.gpus.and(survey.library)) {
        Err(why) => {
            display::say(&format!("there is no GPU to profile: {why}"));
            display::say("1. The sample's marker ranges, traced now:");
            let status = profile(MARKERS, "markers")?;
            report_recorded(&RECORDED_SAMPLE, "2. The whole sample", &step("recorded"))?;
            status
        }
        Ok(_) => {
            display::say(
                "1. Everything that the sample does, as with `gputrace --sys-trace --stats -- ./app`:",
            );
            let status = profile(TRACE, "trace")?;
            display::say(
                "2. Counters, as with `gputrace --pmc SQ_WAVES GPUBusy FETCH_SIZE --kernel-names divide_kernel -- ./app`:",
            );
            // Many machines keep counters from ordinary users. The reason is shown, and the demo has still run.
            if let Err(failure) = profile(COUNTERS, "counters") {
                display::warning(&failure.message);
            }
            status
        }
    };
    let short_summary = Options {
        stats: options.stats,
        format: options.format.or(Some(Presentation::Table)),
        ..step("training")
    };
    let title = "3. Why a PyTorch loop is slow, as with `gputrace -- python train.py`";
    report_recorded(&RECORDED_TRAINING, title, &short_summary)?;
    Ok(status)
}

fn report_recorded(capture: &Dir, title: &str, options: &Options) -> Result<()> {
    let unpacked =
        tempfile::tempdir().and_then(|folder| capture.extract(folder.path()).map(|()| folder));
    let unpacked = unpacked
        .map_err(|error| Failure::tool(format!("cannot unpack the recorded capture: {error}")))?;
    let gpu = recorded_gpu(unpacked.path()).map_err(Failure::tool)?;
    display::say(&format!("{title}, recorded earlier on an {gpu} and not on this machine:"));
    report_command::report(&[unpacked.path().to_owned()], options).map(drop)
}

fn recorded_gpu(path: &Path) -> capture::Result<String> {
    let mut damage = capture::Damage::default();
    for process in Capture::open(path)?.processes(0, &mut damage)? {
        for entry in process.metadata(&mut damage)? {
            if let Metadata::Device(gpu) = entry {
                return Ok(gpu.product);
            }
        }
    }
    Ok(String::new())
}
