//! Running the real binary in a folder of its own.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Table;

/// The path of gputrace or of a test program. In a GPU bundle they lie beside this executable.
pub fn program(name: &str) -> String {
    let beside_us = || std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let path =
        std::env::var_os("GPUTRACE_TEST_PROGRAMS").map_or_else(beside_us, PathBuf::from).join(name);
    assert!(
        path.exists(),
        "{} is missing: use `cargo xtask test` or `cargo xtask gpu-bundle`",
        path.display()
    );
    path.to_str().unwrap().to_owned()
}

/// The number of the only line of a test program's source that `is_wanted` accepts.
#[track_caller]
pub fn line_with(source: &str, is_wanted: impl Fn(&str) -> bool) -> u32 {
    let text = std::fs::read_to_string(program(source)).unwrap();
    let numbers =
        (1..).zip(text.lines()).filter(|(_, line)| is_wanted(line)).map(|(number, _)| number);
    let [number] = Vec::from_iter(numbers).try_into().expect("exactly one line matches");
    number
}

/// The folders in `tests/captures`, one for each capture format.
pub fn stored_capture_folders() -> impl Iterator<Item = PathBuf> {
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("captures");
    (1..=capture::FORMAT_VERSION).map(move |format| captures.join(format!("format-{format}")))
}

pub struct Sandbox {
    folder: TempDir,
}

#[derive(Debug)]
pub struct Finished {
    /// The exit status, or minus the signal that ended the command.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }
}

impl Drop for Sandbox {
    /// A failed test's files are kept, since a failure on a GPU may not come again.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are kept in {}", self.folder.path().display());
        }
    }
}

impl Sandbox {
    /// A sandbox that holds a copy of a capture from `tests/captures`, as a run would have left it.
    pub fn with_capture(name: &str) -> Self {
        let sandbox = Self::default();
        sandbox.add_capture(name, ".");
        sandbox
    }

    /// No two captures have the same name, so `name` need not say which format the capture has.
    pub fn add_capture(&self, name: &str, folder: &str) {
        let mut originals =
            stored_capture_folders().map(|stored| stored.join(format!("{name}.gputrace")));
        let original = originals
            .find(|path| path.exists())
            .unwrap_or_else(|| panic!("no capture is named {name}"));
        std::fs::create_dir_all(self.path(folder)).unwrap();
        Finished::of(self.command("cp -R").arg(original).arg(format!("{folder}/capture.gputrace")))
            .succeeded();
    }

    /// Changes a file that holds JSON.
    pub fn edit(&self, name: &str, change: impl FnOnce(&mut serde_json::Value)) {
        let mut value = self.json(name);
        change(&mut value);
        self.write(name, value.to_string());
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// When the first run of the sandbox's capture started its program.
    pub fn run_start(&self) -> u64 {
        self.json("capture.gputrace/manifest.json")["runs"][0]["start"].as_u64().unwrap()
    }

    pub fn table(&self, name: &str) -> Table {
        Table::parse(&self.read(name))
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A command from words separated by spaces, in which `@name` is a test program.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line
            .split_whitespace()
            .map(|word| word.strip_prefix('@').map_or_else(|| word.to_owned(), program));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.folder).stdin(Stdio::null()).env_remove("COLUMNS");
        command
    }

    /// Runs a line as [`Self::command`] reads it, whatever status it ends with.
    pub fn run(&self, line: &str) -> Finished {
        Finished::of(&mut self.command(line))
    }

    /// Runs gputrace with these arguments, and requires success.
    #[track_caller]
    pub fn gputrace(&self, arguments: &str) -> Finished {
        self.attempt(arguments).succeeded()
    }

    /// As [`Self::gputrace`], but it may fail.
    pub fn attempt(&self, arguments: &str) -> Finished {
        self.run(&format!("@gputrace {arguments}"))
    }
}

impl Finished {
    pub(crate) fn status_of(ending: std::process::ExitStatus) -> i32 {
        ending.code().or(ending.signal().map(|signal| -signal)).unwrap()
    }

    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: Self::status_of(output.status),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Requires `text` on stderr.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` in:\n{}", self.stderr);
        self
    }

    /// Requires `text` on stdout, where any run of white space counts as one space.
    #[track_caller]
    pub fn printed(self, text: &str) -> Self {
        let words = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(text), "expected `{text}` in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn without_warnings(self) -> Self {
        assert!(!self.stderr.contains("gputrace: warning"), "{}", self.stderr);
        self
    }
}
