//! Saving a window or a snapshot: first its capture, and then on another thread its other outputs.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use capture::{Run, RunTail};
use job::Job;
use model::Span;
use report::AcrossRuns;

use super::messages::{Reply, ReplyFile};
use super::numbering::job_folder;
use crate::failure::{Failure, Result};
use crate::folder::OutputFolder;
use crate::seal::Sealer;
use crate::{display, run};

/// A stretch of the live run, and what is to become of it.
pub struct Stretch {
    /// The run as its capture is to describe it. Its start and end are those of the stretch.
    pub run: Run,
    /// The numbered folder, or `None` for the output folder itself.
    pub folder: Option<String>,
    /// The commands that wait for the stretch, and will print its summary. If there are none, the launcher prints it.
    pub waiting: Vec<ReplyFile>,
}

pub struct Saver {
    job: Job,
    command: Vec<String>,
    sealer: Sealer,
    gpu_is_missing: bool,
    /// The thread that writes outputs, and its queue. Writing takes long, and must not hold up the next request. The
    /// thread starts when it is first needed.
    writer: Option<(Sender<Outputs>, JoinHandle<bool>)>,
}

/// A sealed capture whose outputs are yet to be written.
struct Outputs {
    job: Job,
    folder: OutputFolder,
    /// The capture's path from the job's folder.
    relative_path: PathBuf,
    waiting: Vec<ReplyFile>,
    gpu_is_missing: bool,
}

impl Saver {
    pub fn new(job: Job, command: Vec<String>, program_start: u64, gpu_is_missing: bool) -> Self {
        Self { job, command, sealer: Sealer::new(program_start), gpu_is_missing, writer: None }
    }

    pub fn job_folder(&self) -> PathBuf {
        job_folder(&self.job.directory, self.job.launch.own_folders)
    }

    /// `flushed` is the number of the switch by which the processes were asked to write all of the stretch. The waiting
    /// commands get a reply at each stage, and if saving fails.
    pub fn save(&mut self, tail: &mut RunTail, stretch: Stretch, flushed: u64) -> Result<()> {
        let waiting = stretch.waiting.clone();
        let saved = self.seal(tail, stretch, flushed).and_then(|outputs| {
            reply(&outputs.waiting, &Reply::Sealed(outputs.relative_path.clone()));
            self.write_in_background(outputs)
        });
        saved.inspect_err(|failure| reply(&waiting, &Reply::Failed(failure.message.clone())))
    }

    /// Waits for the last outputs. Returns whether all of them were written.
    pub fn finish(self) -> bool {
        self.writer.is_none_or(|(queue, thread)| {
            drop(queue);
            host::join(thread)
        })
    }

    fn seal(
        &mut self,
        tail: &mut RunTail,
        Stretch { run, folder, waiting }: Stretch,
        flushed: u64,
    ) -> Result<Outputs> {
        let parts = Vec::from_iter(self.job.directory.iter());
        let own_parts = &parts[parts.len().saturating_sub(self.job.launch.own_folders)..];
        let relative_folder =
            PathBuf::from_iter(folder.iter().map(Path::new).chain(own_parts.iter().map(Path::new)));
        let directory = self.job_folder().join(&relative_folder).components().collect();
        let job = Job { directory, ..self.job.clone() };

        let mut folder = OutputFolder::claim(&job, self.command.clone())?;
        let capture = &mut folder.capture;
        let span = Span { start: run.start, end: run.end };
        let mut copy = |run| {
            let index = capture.begin_run(run)?;
            tail.cut(span, flushed, &capture.run_path(index))?;
            self.sealer.seal(capture, index, |_| true)?;
            capture.save()
        };
        copy(run).map_err(Failure::tool)?;
        let relative_path = relative_folder.join(capture.path().file_name().unwrap_or_default());
        Ok(Outputs { job, folder, relative_path, waiting, gpu_is_missing: self.gpu_is_missing })
    }

    fn write_in_background(&mut self, outputs: Outputs) -> Result<()> {
        let (queue, _) = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let (queue, queued) = mpsc::channel::<Outputs>();
                let write_each = move || {
                    queued.into_iter().map(Outputs::write).filter(|written| !written).count() == 0
                };
                none.insert((
                    queue,
                    host::spawn_joinable("outputs", write_each).map_err(Failure::tool)?,
                ))
            }
        };
        queue.send(outputs).map_err(|_| Failure::tool("the thread that writes outputs has ended"))
    }
}

impl Outputs {
    /// Returns whether gputrace did its own part.
    fn write(mut self) -> bool {
        let mut across = AcrossRuns::new(&self.folder.directory);
        let prints = self.waiting.is_empty();
        let written = run::report_run(
            &self.job,
            &mut self.folder,
            0,
            &mut across,
            self.gpu_is_missing,
            prints,
        );
        let capture = display::path(self.folder.capture.path());
        // A command that goes on to `report` must find the capture unlocked.
        drop(self.folder);
        match &written {
            Ok(_) => {
                display::say(&format!("capture: {capture}"));
                reply(&self.waiting, &Reply::Written(self.relative_path));
            }
            Err(Failure { message, .. }) => {
                let message = format!(
                    "{message}. The capture is kept: try `gputrace report {capture} -d DIR`"
                );
                display::error(&message);
                reply(&self.waiting, &Reply::Failed(message));
            }
        }
        written.unwrap_or(false)
    }
}

fn reply(waiting: &[ReplyFile], reply: &Reply) {
    waiting.iter().for_each(|file| file.write(reply));
}
