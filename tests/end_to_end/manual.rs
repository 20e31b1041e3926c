//! The README and the docs: their commands run, their output is real, and their links lead somewhere.

use std::path::{Path, PathBuf};

use gputrace_tests::{Finished, Sandbox, oracles, program};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let files = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name)));
    files.filter(|file| file.extension().unwrap() == "md").collect()
}

pub fn read(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(page)).unwrap()
}

pub fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The lines of shell blocks and CI recipes, and the commands in running text that have no placeholder.
fn commands<'a>(text: &'a str) -> Vec<&'a str> {
    let lines = |language| blocks(text, language).into_iter().flat_map(str::lines);
    let step = |line: &'a str| Some(&line[line.find(" for ").or(line.find(" gputrace "))? + 1..]);
    let steps = lines("yaml").filter(|line| line.contains(" gputrace ")).filter_map(step);
    let spans = text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
    let is_whole = |span: &&str| {
        span.starts_with("gputrace ") && !span.contains("PATH") && !span.contains("FILE")
    };
    lines("sh").chain(steps).chain(spans.filter(is_whole)).collect()
}

/// A sandbox with what the pages speak of: a program, earlier runs, and the input file and budget that they show.
fn stage() -> Sandbox {
    let sandbox = Sandbox::with_capture("training");
    for folder in "before after a1 a2 a3 b1 b2 b3 profile .gputrace-previous".split(' ') {
        sandbox.add_capture("gated/base", folder);
    }
    sandbox.write("input.yaml", blocks(&read("docs/input-files.md"), "yaml")[0]);
    sandbox.write("budget.yaml", blocks(&read("docs/ci.md"), "yaml")[0]);
    sandbox.write("app", format!("#!/bin/sh\nexec {} many 3\n", program("markers")));
    sandbox.run("chmod +x app").succeeded();
    std::fs::copy(sandbox.path("app"), sandbox.path("app-base")).unwrap();
    std::os::unix::fs::symlink(root().join("tests"), sandbox.path("tests")).unwrap();
    sandbox
}

/// What a command needs before it, in place of a run on a GPU.
fn preparation(command: &str) -> &'static str {
    match command.split('#').next().unwrap().trim() {
        "gputrace diff" => "cp -R before/capture.gputrace last; rm -r capture.gputrace; mv last capture.gputrace",
        "gputrace report out" => "cp -R before out",
        it if it.contains("--metric inst_executed") => {
            "rm -r after/*; cp -R tests/captures/format-1/gated/counted.gputrace after/capture.gputrace
             gputrace report after --save-baseline baseline.json"
        }
        it if it.contains("--metric excess_sectors") => {
            "for run in before after; do
               rm -r $run/*; cp -R tests/captures/format-2/kernels/transpose.gputrace $run/capture.gputrace
             done"
        }
        it if it.starts_with("gputrace annotate .") => {
            "rm -r capture.gputrace; cp -R tests/captures/format-2/kernels/transpose.gputrace capture.gputrace"
        }
        it if it.contains("diff baseline.json") => "gputrace report before --save-baseline baseline.json",
        it if it.starts_with("sqlite3") => "gputrace report . -f rocpd",
        _ => "",
    }
}

/// The command as it can run here, with its status, or `None` if that takes more than this machine has.
fn without_a_gpu(command: &str) -> Option<(String, i32)> {
    let has = |words: &[&str]| words.iter().any(|word| command.contains(word));
    let planned = |flags| command.replacen("gputrace ", &format!("gputrace {flags} "), 1);
    Some(match command {
        // xtask runs or tests the cargo commands.
        _ if command.starts_with("cargo ") => return None,
        _ if has(&["srun", "torchrun"]) => return None,
        _ if has(&["--chip"]) => (command.into(), 0),
        _ if has(&["--dry-run", " -L"]) => (planned("--chip GH100"), 0),
        _ if has(&["--pmc", "--set", " -i "]) => (planned("--dry-run --chip GH100"), 0),
        // In running text, this names the subcommand and gives it no path.
        "gputrace report" => (command.to_owned() + " .", 0),
        "gputrace doctor" => (command.into(), 1),
        _ if has(&["gated/short.gputrace"]) => (command.into(), 1),
        _ if has(&["--strict"]) => (command.into(), 125),
        _ => (command.into(), 0),
    })
}

#[test]
fn every_command_runs() {
    let programs = PathBuf::from(program("gputrace")).with_file_name("");
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut ran = 0;
    // The guide to servers needs a program that goes on running, so `cupti::servers` runs its commands.
    for text in pages().iter().filter(|page| !page.ends_with("servers.md")).map(read) {
        for (command, status) in commands(&text).into_iter().filter_map(without_a_gpu) {
            let sandbox = stage();
            let directories = "mkdir -p ~/.local/share/{bash-completion/completions,man/man1}";
            let script = format!("{directories}\n{}\n{command}", preparation(&command));
            let mut shell = sandbox.command("bash -ec");
            shell.arg(script).env("PATH", &path).env("HOME", sandbox.path(""));
            shell.env("GPUTRACE_CUPTI", oracles::wheels("current").join("nvidia/cu13/lib"));
            shell.envs([
                ("GITHUB_STEP_SUMMARY", "summary.md"),
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
            ]);
            let finished = Finished::of(&mut shell);
            assert_eq!(finished.status, status, "{command}\n{finished:#?}");
            ran += 1;
        }
    }
    assert!(ran > 35, "only {ran} commands were found");
}

#[test]
fn the_example_that_reads_json_runs() {
    let sandbox = Sandbox::with_capture("triton");
    sandbox.gputrace("report . -f json");
    let script = format!("import json\n{}", blocks(&read("docs/outputs.md"), "python")[0]);
    let printed = Finished::of(sandbox.command("python3 -c").arg(script)).succeeded().stdout;
    assert_eq!(printed.lines().filter(|line| line.starts_with("scale ")).count(), 9);
}

#[test]
fn the_output_in_the_pages_is_that_of_real_captures() {
    for (page, capture, command) in [
        ("README.md", "advice/slow-loader", "report . --format table"),
        ("docs/kernels.md", "kernels/transpose", "annotate ."),
    ] {
        let sandbox = Sandbox::with_capture(capture);
        let mut gputrace = sandbox.command(&format!("@gputrace {command}"));
        let printed = Finished::of(gputrace.env("COLUMNS", "100")).stdout;
        for line in blocks(&read(page), "text")[0].lines() {
            assert!(printed.lines().any(|real| real == line), "{line}\n{printed}");
        }
    }
}

#[test]
fn each_output_in_the_tutorial_is_that_of_the_command_before_it() {
    let tutorial = read("docs/tutorial.md");
    let fenced = Vec::from_iter(tutorial.split("```").skip(1).step_by(2));
    let mut checked = 0;
    for [command, output] in fenced.array_windows() {
        let Some(output) = output.strip_prefix("text\n") else { continue };
        let command = command.strip_prefix("sh\n").unwrap().trim();
        let sandbox = stage();
        let printed =
            Finished::of(sandbox.command(&format!("@{command}")).env("COLUMNS", "100")).stdout;
        for line in output.lines() {
            assert!(printed.lines().any(|real| real == line), "{line}\n{printed}");
        }
        checked += 1;
    }
    assert_eq!(checked, 5);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{page:?}: {link}");
        }
    }
}
