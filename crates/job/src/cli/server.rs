//! The commands for a run that is going on: `start`, `stop`, `snapshot`, `status` and `top`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, Command, value_parser};

use super::{command, options};
use crate::time::Time;
use crate::value::Value;
use crate::{Options, Remarks};

#[derive(Debug)]
pub struct ServerCommand {
    pub action: ServerAction,
    /// An output folder, or a pid.
    pub target: PathBuf,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerAction {
    Start { duration_ns: Option<u64> },
    Stop,
    Snapshot,
    Status,
    Top { refreshes: Option<u64> },
}

pub const NAMES: [&str; 5] = ["start", "stop", "snapshot", "status", "top"];

pub fn parse(
    name: &str,
    arguments: &[OsString],
    remarks: &mut Remarks,
) -> Result<ServerCommand, clap::Error> {
    let matches = server_command(name).try_get_matches_from(arguments)?;
    let action = match name {
        "start" => ServerAction::Start { duration_ns: matches.get_one("duration").copied() },
        "stop" => ServerAction::Stop,
        "snapshot" => ServerAction::Snapshot,
        "status" => ServerAction::Status,
        _ => ServerAction::Top { refreshes: matches.get_one("refreshes").copied() },
    };
    let target = matches.get_one::<PathBuf>("target").expect("it has a default").clone();
    Ok(ServerCommand { action, target, options: options(&matches, remarks)? })
}

/// `name` is one of [`NAMES`].
pub fn server_command(name: &str) -> Command {
    const SUMMARY_KEYS: [&str; 4] = ["stats", "format", "step_range", "log_level"];
    let with_summary = |name| command(name, |spec| SUMMARY_KEYS.contains(&spec.key));
    let command = match name {
        "start" => {
            let duration = Arg::new("duration").long("duration").value_name("TIME").value_parser(duration);
            with_summary("gputrace start")
                .about("Begin a window in a program that was launched with --standby.")
                .arg(duration.help("End the window after this long, such as 2s, and print its summary"))
        }
        "stop" => with_summary("gputrace stop").about("End the window, save it in a numbered folder, and print its summary."),
        "snapshot" => with_summary("gputrace snapshot")
            .about("Save what --keep has kept in a numbered folder, and print its summary. Recording goes on."),
        "status" => command("gputrace status", |_| false).about("Say whether a run is recording, and what it has saved."),
        _ => {
            let refreshes = Arg::new("refreshes").short('n').long("refreshes").value_name("N").value_parser(value_parser!(u64).range(1..));
            command("gputrace top", |spec| ["window", "step_range", "truncate_kernels"].contains(&spec.key))
                .about("Show a run's steps, its GPUs' busy share, and its top kernels and lines, each second. q ends it.")
                .mut_arg("window", |flag| flag.help("Base each refresh on this much of the recent past [default: 3s]"))
                .arg(refreshes.help("End after this many refreshes"))
        }
    };
    let target = Arg::new("target")
        .value_name("DIR|PID")
        .default_value(".")
        .value_parser(value_parser!(PathBuf));
    command
        .arg(target.help("The run's output folder, or the pid of the program or of its gputrace"))
}

fn duration(word: &str) -> Result<u64, String> {
    let Time(time) = Time::from_words(&[word.to_owned()])?;
    if time > 0 { Ok(time) } else { Err("it must be longer than 0".into()) }
}
