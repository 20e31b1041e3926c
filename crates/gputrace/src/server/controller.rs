//! The launcher's part in a controlled run: answering commands, switching the processes, and deleting old records.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use capture::{Capture, ProcessTail, Run, RunTail, Switch, SwitchState};
use job::{Control, Job, Keep};
use model::Span;

use super::excerpt;
use super::live_runs::runs_in;
use super::messages::{Cause, ControlFolder, Reply, ReplyFile, Request, Status, WindowStatus};
use super::numbering::Series;
use super::saving::{Saver, Stretch};
use super::triggers::{Alarm, Triggers};
use crate::failure::{Failure, Result};
use crate::folder::{self, OutputFolder, PREVIOUS_FOLDER};
use crate::launch::{Ending, Unrecorded};
use crate::{display, live};

/// The time between two looks for requests, and between two rounds of reading, judging and deleting records.
const REQUEST_PERIOD: Duration = Duration::from_millis(10);
const UPKEEP_PERIOD: Duration = Duration::from_millis(250);
/// How long a process may take to follow the switch. It waits three seconds for its GPU, and may have to start CUPTI.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long to wait for the snapshot of another rank that has taken the next number.
const SIBLING_PATIENCE_NS: u64 = 2_000_000_000;
const SAVED_NAMES_SHOWN: usize = 8;

/// The capture that a controlled run's processes write to. It is removed when the run ends.
pub struct LiveCapture {
    /// The job's directory is where the live capture really is. That is not the one asked for if another run was
    /// writing there.
    job: Job,
    control: Control,
    folder: OutputFolder,
    switch: Switch,
}

impl LiveCapture {
    pub fn begin(job: &Job, command: Vec<String>) -> Result<Self> {
        let control = job.launch.control.clone().expect("only a controlled run has a live capture");
        let mut live_job = job.clone();
        let own_prefix = job.launch.capture_prefix.iter().map(|prefix| format!("{prefix}_"));
        live_job.launch.capture_prefix = Some(own_prefix.chain(["live".into()]).collect());
        let path = folder::capture_path(&live_job);
        let is_left_over = Capture::open(&path).is_ok_and(|earlier| !earlier.is_being_written());
        let mut folder = OutputFolder::claim(&live_job, command)?;
        if is_left_over {
            let kept =
                job.directory.join(PREVIOUS_FOLDER).join(path.file_name().unwrap_or_default());
            display::note(&format!(
                "what a gputrace that was killed had recorded here is now in {}",
                display::path(&kept)
            ));
        }
        let mut job = job.clone();
        if folder.directory != job.directory {
            job.directory = folder.directory.clone();
            job.launch.own_folders = 0;
        }

        let output = serde_json::to_value(&job.output).map_err(Failure::tool)?;
        let run =
            Run { request: job.request.clone(), output, start: host::now(), ..Run::default() };
        folder.capture.begin_run(run).map_err(Failure::tool)?;
        let records_at_once = !control.stands_by && control.attach.is_none();
        let switch = Switch::new(if records_at_once {
            SwitchState::Recording
        } else {
            SwitchState::StandingBy
        });
        switch.write(&folder.capture.run_path(0)).map_err(Failure::tool)?;
        ControlFolder::of(folder.capture.path()).create().map_err(Failure::tool)?;
        Ok(Self { job, control, folder, switch })
    }

    pub fn run_folder(&self) -> PathBuf {
        self.folder.capture.run_path(0)
    }

    /// Starts `--live`, if it was asked for.
    pub fn follow_with_lines(&self) -> Option<live::LiveWriter> {
        let target = self.job.launch.live.as_ref()?;
        Some(live::follow(&self.folder.capture, 0, target, self.job.output.names))
    }

    fn run(&self) -> &Run {
        &self.folder.capture.manifest.runs[0]
    }
}

struct Window {
    /// `None` for the window that began with the run, which is saved in the output folder itself.
    folder: Option<String>,
    start: u64,
    ends_at: Option<u64>,
    waiting: Vec<ReplyFile>,
}

pub struct Controller {
    live: LiveCapture,
    control_folder: ControlFolder,
    tail: RunTail,
    saver: Saver,
    window: Option<Window>,
    /// Records from before this time may have been deleted.
    cutoff: u64,
    triggers: Triggers,
    /// An alarm whose snapshot is yet to be taken, and the time at which to try.
    pending_alarm: Option<(Alarm, u64)>,
    triggered_snapshots: u64,
    ignores_alarms_until: u64,
    next_snapshot: u32,
    saved: Vec<String>,
    /// The failures that have been printed, so that one which lasts is not printed four times a second.
    told_failures: BTreeSet<String>,
    /// A stretch could not be saved, so the live capture is kept for whatever it still holds.
    has_unsaved_records: bool,
}

impl Controller {
    /// `program_start` is when the program began, which may be long before the run if it is attached to.
    pub fn new(live: LiveCapture, program_start: u64, gpu_is_missing: bool) -> Self {
        let run_folder = live.run_folder();
        let command = live.folder.capture.manifest.command.clone();
        let saver = Saver::new(live.job.clone(), command, program_start, gpu_is_missing);
        let first_window =
            Window { folder: None, start: live.run().start, ends_at: None, waiting: Vec::new() };
        Self {
            control_folder: ControlFolder::of(live.folder.capture.path()),
            tail: RunTail::new(&run_folder),
            window: (live.switch.state == SwitchState::Recording).then_some(first_window),
            cutoff: 0,
            triggers: Triggers::new(&live.control.triggers, &run_folder),
            pending_alarm: None,
            triggered_snapshots: 0,
            ignores_alarms_until: 0,
            next_snapshot: Series::Snapshots.next_number(&saver.job_folder()),
            saved: Vec::new(),
            told_failures: BTreeSet::new(),
            has_unsaved_records: false,
            saver,
            live,
        }
    }

    /// Answers requests until `is_over` says so. No failure ends this, since the program goes on.
    pub fn serve(&mut self, mut is_over: impl FnMut(&Self) -> bool) {
        let mut next_upkeep = Instant::now();
        while !is_over(self) {
            for (request, reply) in self.control_folder.take_requests() {
                self.attempt(|controller| controller.answer(request, reply));
            }
            if self.window.as_ref().and_then(|it| it.ends_at).is_some_and(|end| host::now() >= end)
            {
                self.attempt(|controller| controller.close_window(None));
            }
            if Instant::now() >= next_upkeep {
                self.attempt(Self::watch_triggers);
                self.attempt(Self::delete_old_records);
                self.attempt(Self::write_status);
                next_upkeep = Instant::now() + UPKEEP_PERIOD;
            }
            std::thread::sleep(REQUEST_PERIOD);
        }
    }

    pub fn is_recording(&self) -> bool {
        self.window.is_some()
    }

    /// The processes as they were last read. [`Self::wait_until`] reads them again.
    pub fn processes(&self) -> impl Iterator<Item = &ProcessTail> {
        self.tail.processes()
    }

    /// Reads the processes until they pass a test. Returns false if `patience` ran out first.
    pub fn wait_until(
        &mut self,
        patience: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<bool> {
        let began = Instant::now();
        loop {
            self.tail.poll().map_err(Failure::tool)?;
            if is_done(self) || began.elapsed() > patience {
                return Ok(is_done(self));
            }
            std::thread::sleep(Duration::from_millis(3));
        }
    }

    /// The window starts once every process is recording. With no `folder`, it is saved in the output folder itself.
    pub fn open_window(&mut self, folder: Option<String>, duration_ns: Option<u64>) -> Result<()> {
        self.set_switch(SwitchState::Recording)?;
        let start = host::now();
        let ends_at = duration_ns.map(|length| start.saturating_add(length));
        self.window = Some(Window { folder, start, ends_at, waiting: Vec::new() });
        self.write_status()
    }

    /// Saves the open window, and removes the live capture. `ended` says how the program ended, if gputrace launched it.
    /// Returns whether gputrace did its own part.
    pub fn finish(mut self, ended: Option<(Ending, Unrecorded)>) -> bool {
        self.attempt(Self::watch_triggers);
        if self.window.is_none() && self.saved.is_empty() {
            display::note("nothing was saved, since `gputrace start` never began a window");
        } else {
            self.triggers.never_judged().iter().for_each(|remark| display::warning(remark));
        }
        for (request, reply) in self.control_folder.take_requests() {
            match (request, &mut self.window) {
                (Request::Stop, Some(window)) => window.waiting.push(reply),
                _ => reply.write(&Reply::Refused("the program has just ended".into())),
            }
        }
        self.attempt(|controller| controller.close_window(ended));
        let Self { live, control_folder, saver, has_unsaved_records, .. } = self;
        let has_written_all = saver.finish();
        let replied_at = Instant::now();
        while control_folder.has_unread_replies() && replied_at.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(REQUEST_PERIOD);
        }
        if has_unsaved_records {
            let path = display::path(live.folder.capture.path());
            display::warning(&format!(
                "what could not be saved may still be in {path}: try `gputrace report {path} -d DIR`"
            ));
        } else {
            remove(live);
        }
        has_written_all && !has_unsaved_records
    }

    /// Removes the live capture of a run whose program could not be started or attached to.
    pub fn abandon(self) {
        remove(self.live);
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(Failure { message, .. }) = action(self)
            && self.told_failures.insert(message.clone())
        {
            display::error(&message);
        }
    }

    fn answer(&mut self, request: Request, reply: ReplyFile) -> Result<()> {
        let refuse = |why: &str| reply.write(&Reply::Refused(why.into()));
        match (request, &mut self.window) {
            (Request::Start { .. }, Some(_)) => {
                refuse("it is already recording. End that with `gputrace stop`")
            }
            (Request::Start { number, duration_ns }, None) => {
                let opened =
                    self.open_window(Some(Series::Windows.folder_name(number)), duration_ns);
                reply.write(
                    &opened
                        .as_ref()
                        .map_or_else(|it| Reply::Failed(it.message.clone()), |()| Reply::Started),
                );
                if let Some(window) = self.window.as_mut().filter(|_| duration_ns.is_some()) {
                    window.waiting.push(reply);
                }
                return opened;
            }
            (Request::Stop, Some(window)) => {
                window.waiting.push(reply);
                return self.close_window(None);
            }
            (Request::Snapshot { number, cause: Some(Cause { text, age_ns }) }, Some(_)) => {
                return self.take_triggered_snapshot(
                    number,
                    Alarm { text, time: host::now().saturating_sub(age_ns) },
                );
            }
            (Request::Snapshot { number, cause: None }, Some(_)) => {
                return self.take_snapshot(number, None, vec![reply]);
            }
            (Request::Snapshot { cause: Some(_), .. }, None) => {}
            (Request::Stop | Request::Snapshot { .. }, None) => {
                refuse("it is standing by. Begin with `gputrace start`")
            }
        }
        Ok(())
    }

    /// Returns once each process has followed the switch, and has written all that it had issued before.
    fn set_switch(&mut self, state: SwitchState) -> Result<()> {
        self.live.switch.serial += 1;
        self.live.switch.state = state;
        self.live.switch.write(&self.live.run_folder()).map_err(Failure::tool)?;
        let serial = self.live.switch.serial;
        let is_awaited = |process: &&ProcessTail| {
            process.answered_switch().is_some_and(|it| it < serial) && process.is_alive()
        };
        self.wait_until(ANSWER_TIMEOUT, |controller| {
            controller.processes().find(is_awaited).is_none()
        })?;
        for process in self.processes().filter(is_awaited).filter_map(ProcessTail::identity) {
            display::warning(&format!(
                "process {} does not answer, so its records may be missing. Is it stopped?",
                process.pid
            ));
        }
        Ok(())
    }

    /// Has each process write all that it has issued, and go on as it is.
    fn flush(&mut self) -> Result<()> {
        self.set_switch(self.live.switch.state)
    }

    fn close_window(&mut self, ended: Option<(Ending, Unrecorded)>) -> Result<()> {
        let Some(Window { folder, start, ends_at, waiting }) = self.window.take() else {
            return Ok(());
        };
        let end = ends_at.unwrap_or(u64::MAX).min(host::now());
        let mut run = excerpt::window_of(self.live.run(), self.kept_part(start, end, end));
        if let Some((ending, unrecorded)) = ended {
            run.outcome = Some(ending.outcome);
            run.timed_out = ending.timed_out;
            run.unfollowed = unrecorded.unfollowed;
            run.unwritten = unrecorded.unwritten;
        }
        self.save(SwitchState::StandingBy, Stretch { run, folder, waiting })
    }

    fn take_snapshot(
        &mut self,
        number: u32,
        alarm: Option<Alarm>,
        waiting: Vec<ReplyFile>,
    ) -> Result<()> {
        let Some(window) = &self.window else { return Ok(()) };
        self.next_snapshot = number.saturating_add(1).max(self.next_snapshot);
        let end = host::now();
        let span =
            self.kept_part(window.start, alarm.as_ref().map_or(end, |alarm| alarm.time), end);
        let run = Run {
            trigger: alarm.map(|alarm| alarm.text),
            ..excerpt::window_of(self.live.run(), span)
        };
        let folder = Some(Series::Snapshots.folder_name(number));
        self.save(SwitchState::Recording, Stretch { run, folder, waiting })
    }

    /// The part of a window that is to be saved. With `--keep TIME`, it reaches that far back from `focus`.
    fn kept_part(&self, window_start: u64, focus: u64, end: u64) -> Span {
        let reach = match self.live.control.keep {
            Some(Keep::Nanoseconds(length)) => focus.saturating_sub(length),
            _ => 0,
        };
        Span { start: window_start.max(self.cutoff).max(reach).min(end), end }
    }

    /// Has the processes write their part of the stretch, and leaves the switch in `next_state`.
    fn save(&mut self, next_state: SwitchState, stretch: Stretch) -> Result<()> {
        self.saved.push(stretch.folder.clone().unwrap_or_else(|| "the output folder".into()));
        self.saved.drain(..self.saved.len().saturating_sub(SAVED_NAMES_SHOWN));
        // What the processes have written already is worth saving even if they cannot be asked for the rest.
        self.attempt(|controller| controller.set_switch(next_state));
        self.attempt(Self::write_status);
        self.saver
            .save(&mut self.tail, stretch, self.live.switch.serial)
            .inspect_err(|_| self.has_unsaved_records = true)
    }

    fn watch_triggers(&mut self) -> Result<()> {
        self.tail.poll().map_err(Failure::tool)?;
        if self.triggered_snapshots >= self.live.control.max_snapshots {
            return Ok(());
        }
        let window_start = self.window.as_ref().map(|window| window.start);
        let mut alarm = self.triggers.check(
            &self.live.folder.capture,
            &self.live.job.output,
            &mut self.tail,
            window_start,
            self.cutoff,
        )?;
        let is_listening = host::now() >= self.ignores_alarms_until;
        if let Some(start) = window_start
            .filter(|&start| is_listening && self.triggers.suspects_a_stall(&self.tail, start))
        {
            self.flush()?;
            alarm = alarm.or(self.triggers.take_stall(&self.tail, start));
        }
        if self.pending_alarm.is_none() {
            self.pending_alarm = alarm.filter(|_| is_listening).map(|alarm| (alarm, host::now()));
        }
        match self.pending_alarm.take_if(|(_, due)| host::now() >= *due) {
            Some((alarm, _)) if self.is_recording() => self.raise(alarm),
            _ => Ok(()),
        }
    }

    /// A slow step is slow on every rank, so their launchers all try for the same number. The one that gets it asks
    /// the others for their parts.
    fn raise(&mut self, alarm: Alarm) -> Result<()> {
        let job_folder = self.saver.job_folder();
        let number = self.next_snapshot;
        if !Series::Snapshots.claim(&job_folder, number).map_err(Failure::tool)? {
            self.next_snapshot += 1;
            self.pending_alarm = Some((alarm, host::now() + SIBLING_PATIENCE_NS));
            return Ok(());
        }
        let own = &self.live.folder.capture.manifest;
        let cause = Some(Cause {
            text: alarm.text.clone(),
            age_ns: host::now().saturating_sub(alarm.time),
        });
        for run in runs_in(&job_folder) {
            let other = &run.capture.manifest;
            if (other.position, &other.host.name) != (own.position, &own.host.name) {
                let sent = run.control.send(&Request::Snapshot { number, cause: cause.clone() });
                sent.map(drop).unwrap_or_else(|error| {
                    display::warning(&format!("the snapshot lacks a rank: {error}"))
                });
            }
        }
        self.take_triggered_snapshot(number, alarm)
    }

    fn take_triggered_snapshot(&mut self, number: u32, alarm: Alarm) -> Result<()> {
        let Control { max_snapshots, snapshot_interval_ns, .. } = self.live.control;
        self.pending_alarm = None;
        self.triggered_snapshots += 1;
        let name = Series::Snapshots.folder_name(number);
        display::say(&format!("saving {name}, because {}", alarm.text));
        if self.triggered_snapshots == max_snapshots {
            display::note("that is the last snapshot that --max-snapshots allows");
        }
        let taken = self.take_snapshot(number, Some(alarm), Vec::new());
        self.ignores_alarms_until = host::now().saturating_add(snapshot_interval_ns);
        taken
    }

    fn delete_old_records(&mut self) -> Result<()> {
        let now = host::now();
        let oldest_wanted = match self.live.control.keep {
            Some(Keep::Nanoseconds(length)) => {
                now.saturating_sub(length.saturating_add(self.triggers.latency_ns()))
            }
            Some(Keep::Bytes(bytes)) => self.tail.cutoff_for_size(bytes),
            None => 0,
        };
        let cutoff = self.window.as_ref().map_or(now, |window| window.start.max(oldest_wanted));
        self.cutoff = self.cutoff.max(cutoff.min(now));
        self.tail.delete_before(self.cutoff).map_err(Failure::tool)
    }

    fn write_status(&mut self) -> Result<()> {
        let window = self.window.as_ref().map(|Window { folder, start, .. }| {
            let now = host::now();
            WindowStatus {
                folder: folder.clone(),
                start: *start,
                kept_since: self.kept_part(*start, now, now).start,
            }
        });
        let with_gpu =
            self.processes().filter(|it| it.answered_switch().is_some() && it.is_alive());
        let status = Status {
            written_at: SystemTime::now(),
            own_folders: self.live.job.launch.own_folders,
            window,
            kept_bytes: self.tail.bytes(),
            gpu_pids: with_gpu.filter_map(|it| Some(it.identity()?.pid)).collect(),
            saved: self.saved.clone(),
        };
        self.control_folder.write_status(&status).map_err(Failure::tool)
    }
}

/// Removes the live capture. This may take several tries, since processes that outlive the run may make files in it
/// until they see the switch.
fn remove(mut live: LiveCapture) {
    live.switch.serial += 1;
    live.switch.state = SwitchState::Ended;
    let _ = live.switch.write(&live.run_folder());
    let path = live.folder.capture.path();
    for _ in 0..20 {
        if fs::remove_dir_all(path).is_ok() || !path.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    display::warning(&format!("cannot remove {}, which is no longer needed", display::path(path)));
}
