//! Programs that start ranks. gputrace can follow only those that start on its own host.

use crate::{Error, Result, Surroundings};

pub fn refuse_if_remote(surroundings: &Surroundings) -> Result<()> {
    let Some((program, arguments)) = surroundings.command.split_first() else { return Ok(()) };
    let launcher = program.rsplit('/').next().unwrap_or(program);
    let this_host = surroundings.system.get("hostname").map_or("", String::as_str);
    let is_other = |host: &str| {
        let short = |name: &str| name.split('.').next().unwrap_or(name).to_ascii_lowercase();
        !["localhost", "127"].contains(&&*short(host)) && short(host) != short(this_host)
    };
    let allocation = surroundings.variable("SLURM_JOB_NODELIST");
    let is_remote = match launcher.split('.').next().unwrap_or(launcher) {
        "srun" => allocation.is_none_or(|nodes| is_other(&nodes)),
        "mpirun" | "mpiexec" | "orterun" | "prterun" => match named_hosts(arguments) {
            Some(hosts) => hosts.iter().any(|host| is_other(host)),
            None => allocation.is_some_and(|nodes| is_other(&nodes)),
        },
        other => ["aprun", "ibrun", "jsrun"].contains(&other),
    };
    if !is_remote {
        return Ok(());
    }
    Err(Error(format!(
        "{launcher} would start ranks on other hosts, where gputrace cannot follow. Put it first, as in \
         `{launcher} [ITS OPTIONS] gputrace -- ./app`, and then merge the ranks with `gputrace report DIR`"
    )))
}

/// Those in the launcher's options, or in the file that they name. `None` if there are none.
fn named_hosts(arguments: &[String]) -> Option<Vec<String>> {
    // Its options end at the program, which is the first word that is no flag's value.
    let is_program = |(at, word): (usize, &String)| {
        !word.starts_with('-') && (at == 0 || !takes_value(&arguments[at - 1]))
    };
    let is_setting = |at: usize| at >= 2 && arguments[at - 2].ends_with("mca");
    let program =
        arguments.iter().enumerate().position(|word| is_program(word) && !is_setting(word.0));
    let own = &arguments[..program.unwrap_or(arguments.len())];
    let first_word =
        |entry: &str| entry.split([' ', '\t', ':', '#']).next().unwrap_or_default().to_owned();
    let mut hosts: Vec<_> = match value_of(own, &["H", "host", "hosts"]) {
        Some(list) => list.split(',').map(first_word).collect(),
        None => {
            let file =
                std::fs::read_to_string(value_of(own, &["hostfile", "machinefile", "f"])?).ok()?;
            file.lines().map(str::trim).map(first_word).collect()
        }
    };
    hosts.retain(|host| !host.is_empty());
    Some(hosts)
}

fn takes_value(word: &str) -> bool {
    const SWITCHES: &str = "allow-run-as-root oversubscribe report-bindings tag-output timestamp-output use-hwthread-cpus quiet verbose q v l";
    word.starts_with('-') && !SWITCHES.split(' ').any(|name| name == word.trim_start_matches('-'))
}

/// Whether it is a `torchrun` that has twins on other hosts.
pub fn is_one_of_several(command: &[String]) -> bool {
    let is_torchrun = command
        .iter()
        .take(3)
        .any(|word| word.ends_with("torchrun") || word == "torch.distributed.run");
    is_torchrun
        && value_of(command, &["nnodes"]).is_some_and(|nodes| nodes != "1" && nodes != "1:1")
}

/// What follows the first of these flags, whether it has one hyphen or two.
fn value_of<'a>(arguments: &'a [String], flags: &[&str]) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(at, word)| {
        let word = word.strip_prefix('-')?.trim_start_matches('-');
        let (flag, attached) =
            word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        attached.or(arguments.get(at + 1).map(String::as_str)).filter(|_| flags.contains(&flag))
    })
}
