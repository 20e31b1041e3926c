//! Making our wheel.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{glibc, programs, shell, wheels};

pub struct Artifacts {
    pub wheel: PathBuf,
    /// The `gputrace` executable, as unpacked from the wheel.
    pub binary: PathBuf,
}

pub fn make(arch: &str, is_debug: bool) -> Result<Artifacts> {
    let packagers = wheels::PACKAGERS.fetch()?;
    let target = format!("{arch}-unknown-linux-gnu");
    let profile = if is_debug { "dev" } else { "release" };
    // This build's linker is not the usual one, so if it shared target/, each build would undo the other.
    let work = std::path::absolute("target/dist-build")?;
    let unchecked = work.join(format!("wheel-{arch}-{profile}"));
    let _ = fs::remove_dir_all(&unchecked);

    // The linker and C compiler are set by variables, which the injector's nested build inherits.
    let mut maturin = shell::builder(
        packagers.join("bin/maturin"),
        &format!(
            "build --zig --compatibility manylinux2014 --auditwheel check --strip \
             --profile {profile} --target {target} --out"
        ),
    );
    maturin.arg(&unchecked).env("CARGO_TARGET_DIR", &work).env("PYTHONPATH", &packagers);
    if !has_std(&target)? {
        eprintln!("std for {target} is not installed, so it is built from the rust-src component");
        maturin.env("CARGO_UNSTABLE_BUILD_STD", "std").env("RUSTC_BOOTSTRAP", "1");
    }
    shell::run(&mut maturin)?;

    let built = programs::files_in(&unchecked, "whl")?.pop();
    let built = built.context("maturin made no wheel")?;
    shell::run(Command::new("python3").args(["-m", "zipfile", "-e"]).args([&built, &unchecked]))?;
    let scripts = concat!("gputrace-", env!("CARGO_PKG_VERSION"), ".data/scripts");
    let binary = unchecked.join(scripts).join("gputrace");
    glibc::check_floor(&binary)?;

    // An unoptimised wheel has the same name, and must not be taken for the product.
    let folder = std::path::absolute(if is_debug { "target/dist/debug" } else { "target/dist" })?;
    let wheel = folder.join(built.file_name().unwrap_or_default());
    fs::create_dir_all(folder)?;
    fs::rename(built, &wheel)?;
    eprintln!("made {}", wheel.display());
    Ok(Artifacts { wheel, binary })
}

fn has_std(target: &str) -> Result<bool> {
    let mut rustc = Command::new("rustc");
    let folder = shell::read(rustc.args(["--print", "target-libdir", "--target", target]))?;
    Ok(Path::new(folder.trim_end()).exists())
}
