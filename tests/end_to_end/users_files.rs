//! gputrace replaces and deletes only the files that it made, whatever a manifest says.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};

use capture::FileSeal;
use gputrace_tests::{Finished, Sandbox};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

const RUN: &str = "--marker-trace --stats -- @markers many 1";
const MANIFEST: &str = "capture.gputrace/manifest.json";

/// Adds a line and puts the time of change back, so that only the content shows the edit.
fn edit(path: &Path, line: &str) -> Vec<u8> {
    let changed_at = path.metadata().unwrap().modified().unwrap();
    let content = [&fs::read(path).unwrap(), line.as_bytes()].concat();
    fs::write(path, &content).unwrap();
    File::open(path).unwrap().set_modified(changed_at).unwrap();
    content
}

#[test]
fn a_file_that_a_foreign_manifest_lists_is_not_deleted() {
    let sandbox = Sandbox::default();
    sandbox.write("train.py", "mine");
    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    sandbox.write("elsewhere/kernel_trace.csv", "\"also\",\"mine\"");
    sandbox.add_capture("mixed", "out");
    symlink("../elsewhere", sandbox.path("out/link")).unwrap();
    fs::copy(sandbox.path("train.py"), sandbox.path("out/train.py")).unwrap();
    sandbox.edit(&format!("out/{MANIFEST}"), |manifest| {
        manifest["outputs"] = json!(["train.py", "../train.py", "link/kernel_trace.csv"]);
    });
    sandbox.gputrace("-d out -- true");
    assert_eq!([sandbox.read("train.py"), sandbox.read("out/train.py")], ["mine"; 2]);
    assert_eq!(sandbox.list("elsewhere"), ["kernel_trace.csv"]);
}

#[test]
fn a_summary_does_not_overwrite_a_file_that_a_manifest_names() {
    let sandbox = Sandbox::default();
    sandbox.gputrace(&format!("--summary --summary-output-file summary {RUN}"));
    sandbox.write("requirements.txt", "torch");
    sandbox.write(
        MANIFEST,
        sandbox.read(MANIFEST).replace(r#""target": "summary""#, r#""target": "requirements""#),
    );
    sandbox.gputrace("report .").said("kept as requirements.txt.1.bak");
    assert_eq!(sandbox.read("requirements.txt.1.bak"), "torch");
}

#[test]
fn an_edited_output_outlives_reports_and_runs() {
    let sandbox = Sandbox::default();
    sandbox.gputrace(RUN);
    let edited = edit(&sandbox.path("marker_api_stats.csv"), "my note\n");
    sandbox.gputrace("report . -f html");
    sandbox.gputrace(RUN).said("kept as marker_api_stats.csv.1.bak");
    assert_eq!(fs::read(sandbox.path("marker_api_stats.csv.1.bak")).unwrap(), edited);
}

#[test]
fn a_capture_into_which_the_user_put_a_file_is_never_deleted() {
    for name in ["run_notes.txt", "blobs/notes.txt"] {
        let sandbox = Sandbox::default();
        sandbox.gputrace(RUN);
        fs::create_dir_all(sandbox.path("capture.gputrace/blobs")).unwrap();
        sandbox.write(&format!("capture.gputrace/{name}"), "mine");
        sandbox.gputrace(RUN);
        sandbox.gputrace(RUN).said("kept as .gputrace-previous/capture.gputrace.1.bak");
        let kept = format!(".gputrace-previous/capture.gputrace.1.bak/{name}");
        assert_eq!(sandbox.read(&kept), "mine");
    }
}

#[test]
fn outputs_that_were_not_edited_are_replaced_without_backups() {
    const EVERY_OUTPUT: &str = "--stats --summary --summary-output-file summary --output-config -f csv json pftrace rocpd html parquet";
    let sandbox = Sandbox::default();
    for ranges in 1..4 {
        sandbox.gputrace(&format!("--marker-trace {EVERY_OUTPUT} -- @markers many {ranges}"));
        sandbox.gputrace(&format!("report . -d elsewhere {EVERY_OUTPUT}"));
    }
    for capture in ["counters", "fault", "mixed", "collectives"] {
        sandbox.add_capture(capture, capture);
        for flags in ["", "-T", "-M"] {
            sandbox.gputrace(&format!("report {capture} -d elsewhere {flags} {EVERY_OUTPUT}"));
        }
    }
    assert_eq!(sandbox.run("find . -name *.bak").succeeded().stdout, "");
}

#[test]
fn no_output_is_written_through_a_link_that_leads_out_of_the_folder() {
    let sandbox = Sandbox::default();
    sandbox.gputrace(&format!("-d out -o sub/name -f none {RUN}"));
    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    symlink("../elsewhere", sandbox.path("out/sub")).unwrap();
    sandbox.attempt("report out -f csv").exited(125).said("leads out of the output folder");
    assert!(sandbox.list("elsewhere").is_empty());
}

#[test]
fn a_baseline_is_written_through_a_link_or_a_device_or_to_standard_output() {
    let sandbox = Sandbox::with_capture("gated/base");
    let printed = sandbox.gputrace("report . --save-baseline -").stdout;
    sandbox.write("shared.json", "old");
    symlink("shared.json", sandbox.path("link.json")).unwrap();
    sandbox.gputrace("report . --save-baseline link.json");
    assert!(sandbox.path("link.json").is_symlink());
    assert_eq!(sandbox.read("shared.json"), printed);
    sandbox.gputrace("diff link.json .");

    sandbox.run("mkfifo pipe").succeeded();
    let pipe = sandbox.path("pipe");
    let reader = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
    sandbox.gputrace("report . --save-baseline pipe");
    assert!(sandbox.path("pipe").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), printed);
}

#[test]
fn the_live_file_is_never_the_program_or_an_input() {
    let sandbox = Sandbox::default();
    fs::copy(gputrace_tests::program("markers"), sandbox.path("app")).unwrap();
    sandbox.write("job.yaml", "jobs: [{marker_trace: true}]");
    sandbox.write("script.sh", "true");
    sandbox.add_capture("mixed", ".");
    symlink("job.yaml", sandbox.path("alias")).unwrap();
    for (target, rest) in [
        ("app", "-- ./app many 1"),
        ("job.yaml", "-i job.yaml -- true"),
        ("alias", "-i job.yaml -- true"),
        ("script.sh", "-- sh script.sh"),
        ("script.sh", "-- true --data=./script.sh"),
        (MANIFEST, "-- true"),
    ] {
        let before = fs::read(sandbox.path(target)).unwrap();
        sandbox
            .attempt(&format!("--live-file {target} {rest}"))
            .exited(2)
            .said("would be overwritten");
        assert_eq!(fs::read(sandbox.path(target)).unwrap(), before);
    }
}

/// Something that happens in the output folder, `out`.
#[derive(Clone, Debug)]
enum Step {
    Gputrace(&'static str),
    EditAnOutput(Index),
    AddAFile(&'static str),
    /// A capture arrives from someone else. Its manifest lists every file that there is, with true checksums for
    /// those that never were outputs, and names a file of the user's for the summary.
    ForeignManifest,
}

fn any_step() -> impl Strategy<Value = Step> {
    let commands = select(&[
        "-d out --marker-trace --stats -- @markers many 1",
        "-d out --marker-trace -f csv json html -- @markers many 2",
        "-d out -o sub/name --marker-trace -- @markers many 1",
        "-d out -- true",
        "-d out -- ./missing",
        "report out",
        "report out --stats -f csv json",
        "report out/capture.gputrace -d out/sub -f csv html",
        "report out/capture.gputrace -o link/name",
    ]);
    let names = select(&[
        "train.py",
        "notes.txt",
        "results.json",
        "marker_api_trace.csv",
        "sub/report.html",
    ]);
    prop_oneof![
        5 => commands.prop_map(Step::Gputrace),
        2 => any::<Index>().prop_map(Step::EditAnOutput),
        2 => names.prop_map(Step::AddAFile),
        2 => Just(Step::ForeignManifest),
    ]
}

/// A folder, and what the user has put in it.
struct Folder {
    sandbox: Sandbox,
    added: Vec<(PathBuf, Vec<u8>)>,
    edited: Vec<(PathBuf, Vec<u8>)>,
}

impl Folder {
    const OUTSIDE_FILE: &str = "elsewhere/name_marker_api_trace.csv";
    const OUTSIDE_CONTENT: &str = "\"not\",\"in the folder\"";

    fn new() -> Self {
        let sandbox = Sandbox::default();
        fs::create_dir_all(sandbox.path("out")).unwrap();
        fs::create_dir_all(sandbox.path("elsewhere")).unwrap();
        sandbox.write(Self::OUTSIDE_FILE, Self::OUTSIDE_CONTENT);
        symlink("../elsewhere", sandbox.path("out/link")).unwrap();
        Self { sandbox, added: Vec::new(), edited: Vec::new() }
    }

    /// The files that a user would see, which leaves out captures and hidden files.
    fn visible_files(&self) -> Vec<PathBuf> {
        let mut find = self
            .sandbox
            .command("find out ( -name *.gputrace -o -name .* ) -prune -o -type f -print");
        let found = Finished::of(&mut find).succeeded().stdout;
        BTreeSet::from_iter(found.lines()).into_iter().map(|file| self.sandbox.path(file)).collect()
    }

    fn users_files(&self) -> impl Iterator<Item = &(PathBuf, Vec<u8>)> {
        self.added.iter().chain(&self.edited)
    }

    fn take(&mut self, step: &Step, unique_text: &str) {
        match *step {
            Step::Gputrace(arguments) => drop(self.sandbox.attempt(arguments)),
            Step::EditAnOutput(choice) => {
                let mut outputs = self.visible_files();
                outputs.retain(|path| {
                    self.users_files().all(|(_, own)| *own != fs::read(path).unwrap())
                });
                if !outputs.is_empty() {
                    let path = choice.get(&outputs);
                    self.edited.push((path.clone(), edit(path, unique_text)));
                }
            }
            Step::AddAFile(name) => {
                let path = self.sandbox.path("out").join(name);
                if !path.exists() {
                    fs::create_dir_all(path.parent().unwrap()).unwrap();
                    fs::write(&path, unique_text).unwrap();
                    self.added.push((path, unique_text.into()));
                }
            }
            Step::ForeignManifest => self.add_foreign_capture(),
        }
    }

    fn add_foreign_capture(&self) {
        let folder = self.sandbox.path("out");
        let _ = fs::remove_dir_all(folder.join("capture.gputrace"));
        self.sandbox.add_capture("steps", "out");
        let beyond_the_link = folder.join("link/name_marker_api_trace.csv");
        let relative =
            |path: &Path| path.strip_prefix(&folder).unwrap().to_str().unwrap().to_owned();
        let listed = self.visible_files().into_iter().chain([beyond_the_link.clone()]);
        let still_there =
            self.added.iter().filter(|(path, own)| fs::read(path).is_ok_and(|now| now == *own));
        let sealed = still_there.map(|(path, _)| path).chain([&beyond_the_link]);
        self.sandbox.edit(&format!("out/{MANIFEST}"), |manifest| {
            manifest["outputs"] = listed.map(|path| relative(&path)).collect();
            manifest["output_seals"] = sealed
                .map(|path| (relative(path), json!(FileSeal::of_file(path).unwrap())))
                .collect();
            manifest["runs"][0]["output"]["tables"] = json!({ "overall": true, "target": "notes" });
        });
    }

    /// A file may have been given the suffix `.bak`, but only if an output needed its name or once had it.
    fn assert_nothing_of_the_users_has_changed(&self) {
        let visible = self.visible_files();
        for (path, content) in self.users_files() {
            let is_backup =
                |other: &Path| other.to_str().unwrap().starts_with(path.to_str().unwrap());
            let may_hold_it = |other: &&PathBuf| {
                *other == path || !path.ends_with("train.py") && is_backup(other)
            };
            let mut candidates = visible.iter().filter(may_hold_it);
            assert!(
                candidates.any(|other| fs::read(other).unwrap() == *content),
                "{path:?} is lost"
            );
        }
        assert_eq!(self.sandbox.list("elsewhere").len(), 1);
        assert_eq!(self.sandbox.read(Self::OUTSIDE_FILE), Self::OUTSIDE_CONTENT);
    }
}

proptest! {
    #![proptest_config(crate::damage::seeded(32))]

    #[test]
    fn no_sequence_of_runs_reports_edits_and_foreign_manifests_changes_a_users_file(
        steps in prop::collection::vec(any_step(), 8..14)
    ) {
        let mut folder = Folder::new();
        for (number, step) in steps.iter().enumerate() {
            folder.take(step, &format!("the user's text from step {number}\n"));
            folder.assert_nothing_of_the_users_has_changed();
        }
    }
}
