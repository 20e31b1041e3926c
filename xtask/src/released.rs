//! Building the last release, which `bench host` runs beside the present code.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// The speed targets of `report` are ratios to this commit.
const COMMIT: &str = "840abd1";

/// Returns the path of the release's `gputrace`, which is built only the first time.
pub fn build() -> Result<PathBuf> {
    let folder = Path::new("target/released").join(COMMIT);
    let executable = folder.with_extension("gputrace");
    if executable.exists() {
        return Ok(executable);
    }
    fs::create_dir_all(&folder)?;
    let archive = folder.with_extension("tar");
    shell::run(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive))
        .with_context(|| format!("`bench host` needs a clone whose history has commit {COMMIT}"))?;
    shell::run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&folder))?;
    let mut cargo = shell::cargo("build --locked --release --package gputrace --target-dir target");
    shell::run(cargo.current_dir(&folder))?;
    fs::copy(folder.join("target/release/gputrace"), &executable)?;
    fs::remove_dir_all(folder)?;
    fs::remove_file(archive)?;
    Ok(executable)
}
