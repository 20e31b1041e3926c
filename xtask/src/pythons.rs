//! Each version of CPython whose stacks gputrace reads, from conda-forge.

use std::process::Command;

use anyhow::{Context, Result};

use crate::{shell, wheels};

/// A `t` marks a free-threaded build.
const VERSIONS: [&str; 7] = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];

/// Installs each missing version in a folder beside the wheels, such as `python3.12`.
pub fn fetch() -> Result<()> {
    for version in VERSIONS {
        let folder = wheels::root()?.join(format!("python{version}"));
        if folder.join("bin/python3").exists() {
            continue;
        }
        eprintln!("fetching Python {version}");
        let package = match version.strip_suffix('t') {
            Some(number) => format!("python-freethreading={number}"),
            None => format!("python={version}"),
        };
        let mut micromamba = Command::new("micromamba");
        micromamba.args([
            "create",
            "--yes",
            "--quiet",
            "--no-pyc",
            "--channel=conda-forge",
            "--prefix",
        ]);
        shell::run(micromamba.arg(folder).arg(package)).context("this needs micromamba")?;
    }
    Ok(())
}
