//! Running other programs.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn run(command: &mut Command) -> Result<()> {
    read(command.stdin(Stdio::inherit()).stdout(Stdio::inherit())).map(drop)
}

/// Returns what the program wrote to stdout.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{:?} {:?} failed: {}",
        command.get_program(),
        command.get_args().collect::<Vec<_>>(),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `arguments` are separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    builder(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()), arguments)
}

/// A command for cargo, or for a program that runs cargo.
pub fn builder(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut builder = Command::new(program);
    builder.args(arguments.split(' '));
    // `cargo run` sets these for xtask itself, and build scripts that watch them would run again.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_"))
    {
        builder.env_remove(name);
    }
    builder
}

/// The PATH, with `folder` first.
pub fn path_with(folder: PathBuf) -> Result<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&path)))?)
}

/// Runs a cargo build, and returns the name and path of each executable that it made.
pub fn build(arguments: &str) -> Result<Vec<(String, PathBuf)>> {
    let output = read(cargo(arguments).arg("--message-format=json-render-diagnostics"))?;
    let messages =
        serde_json::Deserializer::from_str(&output).into_iter::<serde_json::Value>().flatten();
    Ok(messages
        .filter_map(|message| {
            Some((
                message["target"]["name"].as_str()?.into(),
                message["executable"].as_str()?.into(),
            ))
        })
        .collect())
}
