//! Running end-to-end tests on the aarch64 build, on an x86-64 machine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{checks, dist, programs, shell};

/// The hidden subcommand that makes xtask call [`run_emulated`].
pub const SUBCOMMAND: &str = "__emulated";

// These come from Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
const COMPILER: &str = "/usr/bin/aarch64-linux-gnu-gcc";
const SYSROOT: &str = "/usr/aarch64-linux-gnu";
const QEMU: &str = "/usr/bin/qemu-aarch64";

const NOT_UNDER_QEMU: [&str; 4] = [
    // qemu 7.2 aborts when a handler sends SIGSEGV again as it came.
    "--skip=hooks::a_crash_that_holds_the_lock",
    "--skip=hooks::each_ending_flushes",
    // This test profiles the machine's own Python.
    "--skip=hooks::a_programs_own_subscription",
    // qemu's own loader prints a long line about the preload, which is not for its processor.
    "--skip=markers::the_summary_fits_the_terminal",
];

fn programs_folder() -> Result<PathBuf> {
    Ok(std::path::absolute("target/aarch64-programs")?)
}

pub fn aarch64_test(is_debug: bool) -> Result<()> {
    for needed in [COMPILER, SYSROOT, QEMU] {
        fs::metadata(needed)
            .with_context(|| format!("this needs {needed}: see docs/install.md"))?;
    }
    let binary = dist::make("aarch64", is_debug)?.binary;
    fs::set_permissions(&binary, fs::Permissions::from_mode(0o755))?;
    let folder = programs_folder()?;
    programs::gather(vec![("gputrace".into(), binary)], &folder)?;
    // Test programs and doubles are compiled with the first `cc` on the PATH.
    symlink(COMPILER, folder.join("cc"))?;

    let built = shell::build("build --locked --workspace --test end-to-end")?;
    let tests = built.into_iter().find(|(name, _)| name == "end-to-end");
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount"]).arg(std::env::current_exe()?).arg(SUBCOMMAND);
    unshare.arg(tests.context("the tests were not built")?.1);
    shell::run(unshare.env("PATH", shell::path_with(folder)?).env("QEMU_LD_PREFIX", SYSROOT))
}

/// Has the kernel start qemu for every aarch64 program. This runs in a user namespace, which since
/// Linux 6.7 has rules of its own, so the machine's are left alone.
pub fn run_emulated(tests: &Path) -> Result<()> {
    let rules = "/proc/sys/fs/binfmt_misc";
    shell::run(Command::new("mount").args(["-t", "binfmt_misc", "none", rules]))?;
    // An ELF header names its processor at byte 18.
    fs::write(format!("{rules}/register"), format!(r":aarch64:M:18:\xb7\x00::{QEMU}:"))?;
    let folder = programs_folder()?;
    programs::build_markers(&folder)?;
    checks::run_tests(
        Command::new(tests).args(checks::INJECTOR_TESTS).args(NOT_UNDER_QEMU),
        &folder,
    )
}
