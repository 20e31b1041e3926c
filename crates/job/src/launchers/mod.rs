//! Programs that start ranks. gputrace can follow only those that start on its own host.

mod flags;

use flags::{Flags, hosts_in_file};
use record::capture::Manifest;

use crate::{Error, Result, Surroundings};

const MPI_LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
/// Those that never start a rank where they run.
const REMOTE_LAUNCHERS: [&str; 3] = ["aprun", "ibrun", "jsrun"];
/// The flags that take no value.
const MPI_SWITCHES: &str = "allow-run-as-root oversubscribe nooversubscribe nolocal report-bindings display-map \
    display-allocation tag-output timestamp-output merge-stderr-to-stdout use-hwthread-cpus bynode byslot pernode \
    bind-to-core bind-to-socket prepend-rank genvall genvnone envall envnone quiet verbose q v l d";
const SRUN_SWITCHES: &str = "label unbuffered pty exact exclusive overlap overcommit kill-on-bad-exit quiet verbose l u v K O Q";
const TORCHRUN_SWITCHES: &str = "standalone no-python no_python run-path run_path module m";

pub fn refuse_if_remote(surroundings: &Surroundings) -> Result<()> {
    let Some(launcher) = name(&surroundings.command) else { return Ok(()) };
    let arguments = &surroundings.command[1..];
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let this_host = short(surroundings.system.get("hostname").map_or("", String::as_str));
    let any_other = |hosts: Vec<String>| {
        hosts.iter().any(|host| !["localhost", "127", &this_host].contains(&&*short(host)))
    };
    let from_slurm = surroundings.variable("SLURM_JOB_NODELIST").map(|nodes| vec![nodes]);
    let is_remote = if launcher == "srun" {
        let flags = Flags::of(arguments, SRUN_SWITCHES);
        // A list of nodes is only the least that Slurm will use.
        let is_on_one = flags.values(&["N", "nodes"]).any(|nodes| ["1", "1-1"].contains(&nodes));
        flags
            .hosts(&["w", "nodelist"], &[])
            .filter(|_| is_on_one)
            .or(from_slurm)
            .is_none_or(any_other)
    } else if MPI_LAUNCHERS.contains(&launcher) {
        let files = ["hostfile", "default-hostfile", "machinefile", "f"];
        let named = Flags::of(arguments, MPI_SWITCHES).hosts(&["H", "host", "hosts"], &files);
        let from_pbs = || surroundings.variable("PBS_NODEFILE").map(|path| hosts_in_file(&path));
        named.or(from_slurm).or_else(from_pbs).is_some_and(any_other)
    } else {
        REMOTE_LAUNCHERS.contains(&launcher)
    };
    if !is_remote {
        return Ok(());
    }
    Err(Error(format!(
        "{launcher} would start ranks on other hosts, where gputrace cannot follow. Put it first, as in \
         `{launcher} [ITS OPTIONS] gputrace -- ./app`, and then merge the ranks with `gputrace report DIR`. \
         If they do all start here, `gputrace -- env {launcher} ...` skips this check"
    )))
}

/// Whether its children have ranks of their own, whatever rank it has itself.
pub fn starts_ranks(command: &[String]) -> bool {
    torchruns_arguments(command).is_some()
        || name(command).is_some_and(|name| name == "srun" || MPI_LAUNCHERS.contains(&name))
}

/// How many hosts its job has at least, if it is a `torchrun` that may have twins on others.
pub(crate) fn fewest_hosts(surroundings: &Surroundings) -> Option<usize> {
    let flags = Flags::of(torchruns_arguments(&surroundings.command)?, TORCHRUN_SWITCHES);
    // Kubernetes operators set the variable in place of the flag.
    let range = flags.last(&["nnodes"]).or_else(|| surroundings.variable("PET_NNODES"))?;
    if ["1", "1:1"].contains(&range.as_str()) {
        return None;
    }
    range.split(':').next()?.parse().ok()
}

/// As [`fewest_hosts`] was when a capture was made.
pub fn fewest_hosts_of(manifest: &Manifest) -> Option<usize> {
    // Captures that do not record it were placed by torchrun's flag alone.
    manifest.fewest_hosts.or_else(|| {
        torchruns_arguments(&manifest.command)?;
        fewest_hosts(&Surroundings { command: manifest.command.clone(), ..Default::default() })
    })
}

/// `mpirun` for `/usr/bin/mpirun.openmpi`.
fn name(command: &[String]) -> Option<&str> {
    command.first()?.rsplit('/').next()?.split('.').next()
}

fn torchruns_arguments(command: &[String]) -> Option<&[String]> {
    let is_it = |word: &String| word.ends_with("torchrun") || word == "torch.distributed.run";
    // It may follow `python -u -m` or `uv run`.
    let words = command.iter().enumerate().filter(|(_, word)| !word.starts_with('-'));
    let (at, _) = words.take(3).find(|(_, word)| is_it(word))?;
    Some(&command[at + 1..])
}
