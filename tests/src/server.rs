//! A program that runs in the background while a test acts on it. It ends when its standard input does.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::Finished;

pub struct Server {
    child: Child,
    stdout: BufReader<ChildStdout>,
    log: NamedTempFile,
}

impl Server {
    pub fn spawn(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = File::options().append(true).open(log.path()).unwrap();
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, log }
    }

    /// Spawns the program, and waits for the first line that it prints.
    pub fn start(command: Command) -> Self {
        let mut server = Self::spawn(command);
        server.read_line();
        server
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the program has ended:\n{}", self.stderr());
        line.trim_end().to_owned()
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Sends a line, and returns the one that the program answers with.
    #[track_caller]
    pub fn ask(&mut self, line: impl std::fmt::Display) -> String {
        self.send(line);
        self.read_line()
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn wait_until_it_says(&self, text: &str) {
        let has_said = has_happened(|| self.stderr().contains(text));
        assert!(has_said, "expected `{text}` in:\n{}", self.stderr());
    }

    /// Kills only the process that was started, and leaves its children their input.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        // Waiting would close the input, so this only watches for the process to end.
        let stat = PathBuf::from(format!("/proc/{}/stat", self.pid()));
        wait_until(|| std::fs::read_to_string(&stat).unwrap().contains(") Z "));
    }

    /// Ends the program's input, and waits for it.
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let stdout = std::io::read_to_string(&mut self.stdout).unwrap();
        let status = Finished::status_of(self.child.wait().unwrap());
        Finished { status, stdout, stderr: self.stderr() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Polls `condition` until it holds. The time limit is far longer than anything should take, and only keeps a failing
/// test from hanging.
fn has_happened(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > Duration::from_secs(40) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    assert!(has_happened(condition), "it never happened");
}
