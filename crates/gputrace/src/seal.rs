//! Completing a run's part of the capture, once its program has ended.

use std::path::Path;
use std::time::{Duration, SystemTime};

use capture::{Capture, Damage, ProcessReader, Sources};
use model::{Metadata, Request, StackId};
use symbols::Symbolizer;
use timeline::{CallSite, Stacks};

use crate::{display, kernel_lines};

/// Compresses and indexes the files of the processes that have ended, and puts their checksums in the manifest.
/// It also resolves their stacks and their kernels' lines, so that the capture stands alone.
pub fn seal_ended_processes(capture: &mut Capture, index: usize) -> capture::Result<()> {
    let has_ended = |entry: &Metadata| matches!(entry, Metadata::Process(process) if capture::has_ended(process));
    let mut still_running = 0;
    let run = &capture.manifest.runs[index];
    let request = run.request.clone();
    let run_began = SystemTime::now() - Duration::from_nanos(host::now().saturating_sub(run.start));
    let mut symbolizer = Symbolizer::new(run_began);
    for reader in ProcessReader::of_running(&capture.run_path(index))? {
        let metadata = reader.metadata(&mut Damage::default())?;
        if metadata.iter().any(has_ended) {
            let seal = reader.seal(|error| display::warning(&error.to_string()))?;
            capture.manifest.runs[index].seals.insert(reader.name(), seal);
            let mut sources =
                Sources { native_frames: symbolizer.resolve(&metadata), ..Sources::default() };
            if !request.hides_source_text {
                add_texts(&mut sources, &metadata, &request, run_began);
            }
            kernel_lines::add(&mut sources, &reader, &metadata, &request);
            reader.remove_modules();
            if sources != Sources::default()
                && let Err(error) =
                    capture.attach_blob(index, &reader, Sources::BLOB, &sources.encode())
            {
                display::warning(&format!(
                    "native functions, kernels' lines and the text of source lines are left out: {error}"
                ));
            }
        } else {
            still_running += 1;
        }
    }
    if still_running > 0 {
        display::warning(&format!(
            "{} outlived the program: `gputrace report` will show what is recorded from now on",
            display::count(still_running, "process")
        ));
    }
    capture.save()
}

fn add_texts(
    sources: &mut Sources,
    metadata: &[Metadata],
    request: &Request,
    run_began: SystemTime,
) {
    let mut stacks = Stacks::new(&request.user_code);
    let stack_ids = stacks.add_process(metadata, sources);
    let whole_stacks = metadata.iter().flat_map(|entry| match entry {
        Metadata::Stacks(new) => &new.whole_stacks[..],
        _ => &[],
    });
    let site_of = |&own: &u32| {
        CallSite::of_call(StackId::new(own).and_then(|own| stack_ids.get(&own).copied()))
    };
    for ((file, binary), lines) in stacks.lines_to_keep(whole_stacks.map(site_of)) {
        let binary = (!binary.is_empty()).then_some(Path::new(binary));
        let texts = symbols::read_lines(Path::new(file), &lines, binary, run_began);
        if !texts.is_empty() {
            let trimmed =
                texts.into_iter().map(|(line, text)| (line, text.trim_start().to_owned()));
            sources.texts.entry(file.to_owned()).or_default().extend(trimmed);
        }
    }
}

/// Bookmarks only make a later report of a window quicker, so a failure to store them is not worth a message.
pub fn store_bookmarks(
    capture: &mut Capture,
    index: usize,
    bookmarks: Vec<(ProcessReader, Vec<u8>)>,
) {
    let mut has_changed = false;
    for (reader, content) in bookmarks.iter().filter(|(reader, _)| reader.is_sealed()) {
        let stored = capture.attach_blob(index, reader, timeline::BOOKMARKS_BLOB, content);
        has_changed |= stored.is_ok();
    }
    if has_changed {
        let _ = capture.save();
    }
}
