//! Completing a run's part of the capture, once its program has ended.

use std::path::Path;
use std::time::{Duration, SystemTime};

use capture::{Capture, Damage, ProcessReader, Sources};
use model::{Metadata, Process, Request, StackId};
use symbols::Symbolizer;
use timeline::{CallSite, Stacks};

use crate::{display, kernel_lines};

/// Seals the processes of a run whose program has ended. Those that outlive it stay as they are.
pub fn seal_ended_processes(capture: &mut Capture, index: usize) -> capture::Result<()> {
    let still_running =
        Sealer::new(capture.manifest.runs[index].start).seal(capture, index, capture::has_ended)?;
    if still_running > 0 {
        display::warning(&format!(
            "{} outlived the program: `gputrace report` will show what is recorded from now on",
            display::count(still_running, "process")
        ));
    }
    capture.save()
}

/// Compresses and indexes processes' files, and puts their checksums in the manifest. It also resolves their stacks
/// and their kernels' lines, so that the capture stands alone. It keeps the program's binaries open for the next time.
pub struct Sealer {
    program_began: SystemTime,
    symbolizer: Symbolizer,
}

impl Sealer {
    /// Files that have changed since `program_start` are not the ones that the program runs, and are left alone.
    pub fn new(program_start: u64) -> Self {
        let age = Duration::from_nanos(host::now().saturating_sub(program_start));
        let program_began = SystemTime::now() - age;
        Self { program_began, symbolizer: Symbolizer::new(program_began) }
    }

    /// Seals the processes that are ready. Returns how many did not pass `is_ready`, and so were left unsealed. Save
    /// the manifest afterwards.
    pub fn seal(
        &mut self,
        capture: &mut Capture,
        index: usize,
        is_ready: impl Fn(&Process) -> bool,
    ) -> capture::Result<usize> {
        let mut left_unsealed = 0;
        for reader in ProcessReader::of_running(&capture.run_path(index))? {
            let metadata = reader.metadata(&mut Damage::default())?;
            if metadata
                .iter()
                .any(|it| matches!(it, Metadata::Process(process) if is_ready(process)))
            {
                self.seal_process(capture, index, &reader, &metadata)?;
            } else {
                left_unsealed += 1;
            }
        }
        Ok(left_unsealed)
    }

    fn seal_process(
        &mut self,
        capture: &mut Capture,
        index: usize,
        reader: &ProcessReader,
        metadata: &[Metadata],
    ) -> capture::Result<()> {
        let run = &mut capture.manifest.runs[index];
        let seal = reader.seal(|error| display::warning(&error.to_string()))?;
        run.seals.insert(reader.name(), seal);
        let mut sources =
            Sources { native_frames: self.symbolizer.resolve(metadata), ..Sources::default() };
        if !run.request.hides_source_text {
            add_texts(&mut sources, metadata, &run.request, self.program_began);
        }
        kernel_lines::add(&mut sources, reader, metadata, &run.request);
        reader.remove_modules();
        if sources != Sources::default()
            && let Err(error) = capture.attach_blob(index, reader, Sources::BLOB, &sources.encode())
        {
            display::warning(&format!(
                "native functions, kernels' lines and the text of source lines are left out: {error}"
            ));
        }
        Ok(())
    }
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
