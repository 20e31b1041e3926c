//! PyTorch's, Accelerate's and DeepSpeed's launchers. Each can be run once on every host of a job, and
//! then has no rank of its own to keep its files apart from those of the other hosts.

use std::path::PathBuf;

use capture::Manifest;

use super::flags::{Flags, host_of, hosts_in_file};
use crate::{Surroundings, input};

/// The flags that take no value.
const TORCHRUN_SWITCHES: &str =
    "standalone no-python no_python run-path run_path use-env use_env module m";
const ACCELERATE_SWITCHES: &str = "cpu multi_gpu multi-gpu tpu use_deepspeed use-deepspeed use_fsdp use-fsdp \
    use_megatron_lm use_parallelism_config same_network enable_cpu_affinity dynamo_use_fullgraph dynamo_use_dynamic \
    dynamo_use_regional_compilation no_python no-python module debug quiet m q";
const DEEPSPEED_SWITCHES: &str = "module no_python no_local_rank no_ssh no_ssh_check force_multi save_pid \
    elastic_training bind_cores_to_rank";
/// DeepSpeed reads this if it is given no host file.
const DEEPSPEED_HOST_FILE: &str = "/job/hostfile";

#[derive(Clone, Copy, PartialEq)]
enum Launcher {
    Torchrun,
    Accelerate,
    DeepSpeed,
}

/// The launcher that a command runs, and the words after its name.
fn find(command: &[String]) -> Option<(Launcher, &[String])> {
    // The launcher may follow `python -u -m` or `uv run`. What follows a script is that script's own.
    let words = command.iter().enumerate().filter(|(_, word)| !word.starts_with('-'));
    words.take(3).take_while(|(_, word)| !word.ends_with(".py")).find_map(|(at, word)| {
        let arguments = &command[at + 1..];
        match word.rsplit('/').next()? {
            "torch.distributed.run" | "torch.distributed.launch" => {
                Some((Launcher::Torchrun, arguments))
            }
            name if name.ends_with("torchrun") => Some((Launcher::Torchrun, arguments)),
            "accelerate" if arguments.first()? == "launch" => {
                Some((Launcher::Accelerate, &arguments[1..]))
            }
            "accelerate-launch" | "accelerate.commands.launch" => {
                Some((Launcher::Accelerate, arguments))
            }
            "deepspeed" | "deepspeed.launcher.runner" => Some((Launcher::DeepSpeed, arguments)),
            _ => None,
        }
    })
}

pub fn is_launcher(command: &[String]) -> bool {
    find(command).is_some()
}

/// How many hosts the job has at least, if the command is a launcher that may also be run on other hosts.
pub(crate) fn fewest_hosts(surroundings: &Surroundings) -> Option<usize> {
    let (launcher, arguments) = find(&surroundings.command)?;
    // The range is a number, or an elastic job's `MIN:MAX`.
    let range = match launcher {
        // Kubernetes operators set the variable in place of the flag.
        Launcher::Torchrun => Flags::of(arguments, TORCHRUN_SWITCHES)
            .last(&["nnodes"])
            .or_else(|| surroundings.variable("PET_NNODES"))?,
        Launcher::Accelerate => accelerate_hosts(arguments, surroundings)?,
        Launcher::DeepSpeed => {
            let flags = Flags::of(arguments, DEEPSPEED_SWITCHES);
            flags.has("no_ssh").then(|| deepspeed_hosts(&flags).max(1).to_string())?
        }
    };
    if ["1", "1:1"].contains(&range.as_str()) {
        return None;
    }
    range.split(':').next()?.parse().ok()
}

/// What [`fewest_hosts`] gave when a capture was made.
pub fn fewest_hosts_of(manifest: &Manifest) -> Option<usize> {
    // Captures that do not record it were placed by torchrun's flag alone.
    manifest.fewest_hosts.or_else(|| {
        find(&manifest.command).filter(|(launcher, _)| *launcher == Launcher::Torchrun)?;
        fewest_hosts(&Surroundings { command: manifest.command.clone(), ..Default::default() })
    })
}

fn accelerate_hosts(arguments: &[String], surroundings: &Surroundings) -> Option<String> {
    let flags = Flags::of(arguments, ACCELERATE_SWITCHES);
    let default_config = || {
        let folder = |name| surroundings.variable(name).map(PathBuf::from);
        let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let home = folder("HF_HOME").or_else(|| Some(cache?.join("huggingface")))?;
        Some(home.join("accelerate/default_config.yaml"))
    };
    flags.last(&["num_machines", "num-machines"]).or_else(|| {
        let config = flags.last(&["config_file", "config-file"]).map(PathBuf::from);
        input::read_setting(&config.or_else(default_config)?, "num_machines")
    })
}

/// Whether DeepSpeed would itself start ranks on other hosts. If a job has only one host, DeepSpeed runs it locally.
pub fn deepspeed_starts_others(arguments: &[String]) -> bool {
    let flags = Flags::of(arguments, DEEPSPEED_SWITCHES);
    !flags.has("no_ssh") && deepspeed_hosts(&flags) > 1
}

/// How many hosts of its host file DeepSpeed uses.
fn deepspeed_hosts(flags: &Flags) -> usize {
    let file = flags.last(&["H", "hostfile"]);
    let mut hosts = hosts_in_file(file.as_deref().unwrap_or(DEEPSPEED_HOST_FILE));
    // Both lists are written as `host@host:0,1`, and excluding some of a host's GPUs keeps the host.
    if let Some(included) = flags.last(&["i", "include"]) {
        hosts.retain(|host| included.split('@').filter_map(host_of).any(|it| it == *host));
    }
    if let Some(excluded) = flags.last(&["e", "exclude"]) {
        hosts.retain(|host| !excluded.split('@').any(|it| it == host));
    }
    let most = flags.last(&["num_nodes"]).and_then(|count| count.parse().ok());
    hosts.len().min(most.unwrap_or(usize::MAX))
}
