//! Installing gputrace as a user would, and running it outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{self, cargo};
use crate::{checks, dist, programs};

pub fn wheel_test(is_debug: bool) -> Result<()> {
    let wheel = dist::make(std::env::consts::ARCH, is_debug)?.wheel;
    let outside = tempfile::tempdir()?;
    for (extra, soname) in [("cu12", "libcupti.so.12"), ("cu13", "libcupti.so.13")] {
        let venv = outside.path().join(extra);
        // The machine's pip can fill the environment, which is quicker than giving it a pip of its own.
        shell::run(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&venv))?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "--python"]).arg(venv.join("bin/python"));
        pip.args(["install", "--quiet"]).arg(format!("{}[{extra}]", wheel.display()));
        shell::run(&mut pip)?;
        run_demo(&venv)?;
        list_counters(&venv, soname)?;
    }

    // The hooks stand in for libc's functions, of which this build links other versions.
    let folder = outside.path().join("programs");
    programs::gather(vec![("gputrace".into(), outside.path().join("cu13/bin/gputrace"))], &folder)?;
    programs::build_markers(&folder)?;
    let mut tests = cargo("test --locked --workspace --test end-to-end --");
    checks::run_tests(tests.args(checks::INJECTOR_TESTS), &folder)
}

/// `--git` takes what is committed. It builds in a new folder, since in target/ cargo would take the
/// working tree's crates for the clone's.
pub fn cargo_install_test(is_debug: bool) -> Result<()> {
    let url = format!("file://{}", std::env::current_dir()?.display());
    for source in [&["--path", "crates/gputrace"][..], &["--git", &url, "gputrace"]] {
        let root = tempfile::tempdir()?;
        let mut install = cargo("install --locked --root");
        shell::run(install.arg(root.path()).args(source).args(is_debug.then_some("--debug")))?;
        run_demo(root.path())?;
    }
    Ok(())
}

/// A command for the installed gputrace, with none of the variables that could lead it to the checkout, or to another
/// CUPTI.
fn installed(prefix: &Path) -> Command {
    let mut gputrace = Command::new(prefix.join("bin/gputrace"));
    gputrace.current_dir(prefix).env_clear().env("HOME", prefix);
    gputrace
}

fn run_demo(prefix: &Path) -> Result<()> {
    shell::read(installed(prefix).arg("demo"))?;
    // With no GPU the demo traces only markers, and shows kernels from a recorded capture.
    let demo = prefix.join("gputrace-demo");
    let [live, with_kernels] =
        if demo.join("trace").exists() { ["trace"; 2] } else { ["markers", "recorded"] };
    for (folder, file, expected) in [
        (live, "marker_api_trace.csv", "MARKER_CORE"),
        (with_kernels, "kernel_stats.csv", "divide_kernel"),
    ] {
        let path = demo.join(folder).join(file);
        let text = fs::read_to_string(&path).unwrap_or_default();
        ensure!(text.contains(expected), "the demo wrote no {expected} to {}", path.display());
    }
    Ok(())
}

/// The loader's log shows that it was the extra's CUPTI that answered.
fn list_counters(venv: &Path, soname: &str) -> Result<()> {
    let output =
        installed(venv).args(["-L", "--chip", "GH100"]).env("LD_DEBUG", "files").output()?;
    let [listing, log] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(
        output.status.success() && listing.contains("SQ_WAVES"),
        "-L listed no counters:\n{log}"
    );
    let from_venv = format!("calling init: {}", venv.canonicalize()?.display());
    ensure!(
        log.lines().any(|line| line.contains(&from_venv) && line.ends_with(soname)),
        "-L did not load {soname} from {}",
        venv.display()
    );
    Ok(())
}
