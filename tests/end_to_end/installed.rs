//! Finding the CUPTI that an extra brought, when gputrace has a Python environment to itself.

use std::os::unix::fs::symlink;

use gputrace_tests::oracles::wheels;
use gputrace_tests::{Finished, Sandbox};

use crate::hooks::add_double;

const CUPTI_FOLDER: &str = "lib/python3.12/site-packages/nvidia/cu13/lib";

/// Installs gputrace as pipx does: in a folder of its own, `own/`, with a link from elsewhere.
fn installed(sandbox: Sandbox) -> Sandbox {
    for line in ["mkdir -p own/bin", "cp @gputrace own/bin", "ln -s own/bin/gputrace link"] {
        sandbox.run(line).succeeded();
    }
    sandbox
}

fn place(sandbox: &Sandbox, file: &str, folder: &str, name: &str) {
    std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    std::fs::copy(sandbox.path(file), sandbox.path(folder).join(name)).unwrap();
}

/// Runs the line, and returns the top folder in the sandbox of each CUPTI that was loaded.
fn origins_of_cupti(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let mut command = sandbox.command(line);
    command.env_clear().env("HOME", sandbox.path("home")).env("LD_DEBUG", "files");
    command.env("LD_LIBRARY_PATH", ".").env("CUDA_HOME", sandbox.path("toolkit"));
    let log = Finished::of(&mut command).succeeded().stderr;
    let inside = format!("calling init: {}/", sandbox.path("").canonicalize().unwrap().display());
    let loaded = log.lines().filter(|line| line.contains("/libcupti.so"));
    loaded.filter_map(|line| Some(line.split_once(&inside)?.1.split('/').next()?.into())).collect()
}

#[test]
fn the_probe_finds_it_in_an_environment_and_in_a_target_folder() {
    for (site, release) in [("own/lib/python3.12/site-packages", "oldest"), ("own", "current")] {
        let sandbox = installed(Sandbox::default());
        std::fs::create_dir_all(sandbox.path(site)).unwrap();
        symlink(wheels(release).join("nvidia"), sandbox.path(site).join("nvidia")).unwrap();
        assert_eq!(origins_of_cupti(&sandbox, "./link -L --chip GH100"), ["own"], "{site}");
    }
}

#[test]
fn the_injector_ranks_it_above_a_toolkit_and_below_the_programs_copies() {
    let sandbox = installed(add_double(Sandbox::default()));
    place(&sandbox, "hooked", "program/bin", "hooked");
    let run = |before: &str| {
        let line = format!("./link --kernel-trace -- {before} program/bin/hooked plainly");
        origins_of_cupti(&sandbox, &line)
    };
    let add_cupti = |folder: &str| place(&sandbox, "libcuda.so.1", folder, "libcupti.so.13");

    add_cupti("toolkit/lib64");
    assert_eq!(run(""), ["toolkit"]);
    for environment in ["own", "program"] {
        add_cupti(&format!("{environment}/{CUPTI_FOLDER}"));
        assert_eq!(run(""), [environment]);
    }
    add_cupti("loaded");
    let loaded = sandbox.path("loaded/libcupti.so.13");
    sandbox.write("preload.sh", format!("LD_PRELOAD=$LD_PRELOAD:{} exec \"$@\"", loaded.display()));
    assert_eq!(run("/bin/sh preload.sh"), ["loaded"]);
}
