//! `--live`. It follows the capture from outside, so a slow reader never slows the program.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use capture::Capture;
use job::Live;
use model::NameStyle;
use report::LiveLines;

use crate::failure::{Failure, Result};
use crate::{captures, display};

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// The thread that writes the live lines. Dropping this lets the thread end by itself.
pub struct LiveWriter {
    running: Sender<()>,
    finished: Receiver<()>,
}

/// Empties the file, to which each run then adds. It must not be any of the `protected` files, under any name.
pub fn prepare(target: &Live, protected: &[&Path]) -> Result<()> {
    let Live::File(path) = target else { return Ok(()) };
    // Opening and closing a named pipe would end its reader.
    if fs::metadata(path).is_ok_and(|about| !about.is_file() && !about.is_dir()) {
        return Ok(());
    }
    let identity = |path: &Path| {
        let about = fs::metadata(path).ok().filter(|about| about.is_file() && about.len() > 0)?;
        Some((about.dev(), about.ino()))
    };
    let is_protected = |own| protected.iter().any(|path| identity(path) == Some(own));
    let is_in_a_capture = path.ancestors().skip(1).any(captures::is_capture);
    if identity(path).is_some_and(is_protected) || is_in_a_capture {
        return Err(Failure::bad_input(format!(
            "--live-file: {} is the program, an input or part of a capture, and would be overwritten. Choose another file",
            path.display()
        )));
    }
    let created =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    created.map(drop).map_err(|error| {
        Failure::bad_input(format!(
            "--live-file: cannot write {}: {}",
            path.display(),
            display::cause(&error)
        ))
    })
}

pub fn follow(capture: &Capture, index: usize, target: &Live, names: NameStyle) -> LiveWriter {
    let (running, program) = mpsc::channel();
    let (done, finished) = mpsc::channel();
    let run_folder = capture.run_path(index);
    let run = capture.manifest.runs[index].clone();
    let target = target.clone();
    let stopped = |error: io::Error| {
        display::warning(&format!("the live lines stop here: {}", display::cause(&error)))
    };
    let body = move || {
        write_lines(LiveLines::new(&run_folder, &run, names), &target, &program)
            .unwrap_or_else(stopped);
        drop(done);
    };
    host::spawn_background("live", body).unwrap_or_else(stopped);
    LiveWriter { running, finished }
}

impl LiveWriter {
    /// Waits until the last line is written.
    pub fn finish(self) {
        drop(self.running);
        let _ = self.finished.recv();
    }
}

/// Goes on until `program` is disconnected, which means that the program has ended.
fn write_lines(mut lines: LiveLines, target: &Live, program: &Receiver<()>) -> io::Result<()> {
    let mut out: Box<dyn Write> = match target {
        Live::Stderr => Box::new(io::stderr()),
        Live::File(path) => Box::new(OpenOptions::new().append(true).open(path)?),
    };
    loop {
        let is_last = program.recv_timeout(POLL_PERIOD) != Err(RecvTimeoutError::Timeout);
        let mut written = Ok(());
        let polled = lines.poll(|text| {
            if written.is_ok() {
                written = out.write_all(text.as_bytes());
            }
        });
        written.and(polled.map_err(io::Error::other))?;
        if is_last {
            return Ok(());
        }
    }
}
