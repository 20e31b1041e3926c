//! Programs that start ranks. gputrace can follow only those that start on its own host.

mod flags;
mod python;

use flags::{Flags, hosts_in_file};
pub(crate) use python::fewest_hosts;
pub use python::fewest_hosts_of;

use crate::{Error, Result, Surroundings};

const MPI_LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
/// The launchers that never start a rank on the host where they run.
const REMOTE_LAUNCHERS: [&str; 3] = ["aprun", "ibrun", "jsrun"];
/// The flags that take no value.
const MPI_SWITCHES: &str = "allow-run-as-root oversubscribe nooversubscribe nolocal report-bindings display-map \
    display-allocation tag-output timestamp-output merge-stderr-to-stdout use-hwthread-cpus bynode byslot pernode \
    bind-to-core bind-to-socket prepend-rank genvall genvnone envall envnone quiet verbose q v l d";
const SRUN_SWITCHES: &str = "label unbuffered pty exact exclusive overlap overcommit kill-on-bad-exit quiet verbose l u v K O Q";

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
    } else if launcher == "deepspeed" {
        python::deepspeed_starts_others(arguments)
    } else {
        REMOTE_LAUNCHERS.contains(&launcher)
    };
    if !is_remote {
        return Ok(());
    }
    // deepspeed would otherwise run gputrace as a Python script, and give it a flag.
    let form = if launcher == "deepspeed" {
        "--no_python --no_local_rank gputrace -d DIR -- python3 train.py"
    } else {
        "gputrace -- ./app"
    };
    Err(Error(format!(
        "{launcher} would start ranks on other hosts, where gputrace cannot follow. Put it first, as in \
         `{launcher} [ITS OPTIONS] {form}`, and then merge the ranks with `gputrace report DIR`. \
         If they do all start here, `gputrace -- env {launcher} ...` skips this check"
    )))
}

/// Whether a command's children have ranks of their own, whatever rank it has itself.
pub fn starts_ranks(command: &[String]) -> bool {
    python::is_launcher(command)
        || name(command).is_some_and(|name| name == "srun" || MPI_LAUNCHERS.contains(&name))
}

/// The name of a command's program, such as `mpirun` for `/usr/bin/mpirun.openmpi`.
fn name(command: &[String]) -> Option<&str> {
    command.first()?.rsplit('/').next()?.split('.').next()
}
