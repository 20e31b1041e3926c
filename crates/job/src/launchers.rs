//! Programs that start ranks. gputrace can follow only those that start on its own host.

use crate::{Error, Result, Surroundings};

const MPI_LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
/// Those that never start a rank where they run.
const REMOTE_LAUNCHERS: [&str; 3] = ["aprun", "ibrun", "jsrun"];
/// The flags of Open MPI, MPICH, Slurm and torchrun that take no value, and those that take two.
const SWITCHES: &str = "allow-run-as-root oversubscribe nooversubscribe nolocal report-bindings display-map \
    display-allocation tag-output timestamp-output merge-stderr-to-stdout use-hwthread-cpus bynode byslot pernode \
    prepend-rank genvall genvnone envall envnone quiet verbose label unbuffered pty exact exclusive overlap \
    overcommit kill-on-bad-exit standalone no-python no_python run-path module m q v l u K O";
const PAIRS: &str = "mca gmca omca prtemca pmixmca gpmixmca env genv";

pub fn refuse_if_remote(surroundings: &Surroundings) -> Result<()> {
    let Some(launcher) = name(&surroundings.command) else { return Ok(()) };
    let flags = Flags::of(&surroundings.command[1..]);
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let this_host = short(surroundings.system.get("hostname").map_or("", String::as_str));
    let any_other = |hosts: Vec<String>| {
        hosts.iter().any(|host| !["localhost", "127", &this_host].contains(&&*short(host)))
    };
    let from_slurm = surroundings.variable("SLURM_JOB_NODELIST").map(|nodes| vec![nodes]);
    let is_remote = if launcher == "srun" {
        // A list of nodes is only the least that Slurm will use.
        let is_on_one = flags.values(&["N", "nodes"]).any(|nodes| ["1", "1-1"].contains(&nodes));
        flags
            .hosts(&["w", "nodelist"], &[])
            .filter(|_| is_on_one)
            .or(from_slurm)
            .is_none_or(any_other)
    } else if MPI_LAUNCHERS.contains(&launcher) {
        let named = flags.hosts(&["H", "host", "hosts"], &["hostfile", "machinefile", "f"]);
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
         `{launcher} [ITS OPTIONS] gputrace -- ./app`, and then merge the ranks with `gputrace report DIR`"
    )))
}

/// Whether its children have ranks of their own, whatever rank it has itself.
pub fn starts_ranks(command: &[String]) -> bool {
    torchruns_arguments(command).is_some()
        || name(command).is_some_and(|name| name == "srun" || MPI_LAUNCHERS.contains(&name))
}

/// Whether it is a `torchrun` that has twins on other hosts.
pub fn is_one_of_several(command: &[String]) -> bool {
    let flags = Flags::of(torchruns_arguments(command).unwrap_or_default());
    flags.values(&["nnodes"]).any(|nodes| nodes != "1" && nodes != "1:1")
}

/// `mpirun` for `/usr/bin/mpirun.openmpi`.
fn name(command: &[String]) -> Option<&str> {
    command.first()?.rsplit('/').next()?.split('.').next()
}

fn torchruns_arguments(command: &[String]) -> Option<&[String]> {
    let is_it = |word: &String| word.ends_with("torchrun") || word == "torch.distributed.run";
    Some(&command[command.iter().take(3).position(is_it)? + 1..])
}

/// A launcher's own flags, without their hyphens, and their values.
struct Flags<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Flags<'a> {
    fn of(arguments: &'a [String]) -> Self {
        let mut flags = Vec::new();
        // Each program of a job has flags of its own, which end at its name.
        for section in arguments.split(|word| word == ":") {
            let mut words = section.iter().map(String::as_str).peekable();
            while let Some(word) = words.next_if(|word| word.starts_with('-') && *word != "--") {
                let flag = word.trim_start_matches('-');
                let is_in = |names: &str| names.split(' ').any(|name| name == flag);
                if let Some(attached) = flag.split_once('=').or_else(|| joined(word)) {
                    flags.push(attached);
                } else if is_in(PAIRS) {
                    words.next_if(|setting| !setting.contains('='));
                    words.next();
                } else if !is_in(SWITCHES) {
                    flags.extend(words.next_if(|word| !word.starts_with('-')).map(|it| (flag, it)));
                }
            }
        }
        Self(flags)
    }

    fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(flag, _)| names.contains(flag)).map(|(_, value)| *value)
    }

    /// From the flags that list hosts, or else those that name a file of them. `None` if there are none.
    fn hosts(&self, lists: &[&str], files: &[&str]) -> Option<Vec<String>> {
        let listed = self.values(lists).flat_map(|list| list.split(',')).filter_map(host_of);
        let in_files = self.values(files).flat_map(hosts_in_file);
        [Vec::from_iter(listed), Vec::from_iter(in_files)].into_iter().find(|it| !it.is_empty())
    }
}

/// A letter and a number, as in `-N1`.
fn joined(word: &str) -> Option<(&str, &str)> {
    let (letter, value) = word.strip_prefix('-')?.split_at_checked(1)?;
    value.starts_with(|c: char| c.is_ascii_digit()).then_some((letter, value))
}

fn hosts_in_file(path: &str) -> Vec<String> {
    std::fs::read_to_string(path).unwrap_or_default().lines().filter_map(host_of).collect()
}

/// Without its count of slots, or a comment.
fn host_of(entry: &str) -> Option<String> {
    let host = entry.trim().split([' ', '\t', ':', '#']).next()?;
    (!host.is_empty()).then(|| host.into())
}
