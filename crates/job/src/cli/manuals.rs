//! Shell completions and the man page, from the same declarations as the help.

use std::ffi::OsString;

use clap::{Arg, Command, value_parser};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{
    EXAMPLES, VERSION, annotate_command, demo_command, doctor_command, gate, import_command,
    report_command, run_command, server,
};

pub fn completions(arguments: &[OsString]) -> Result<String, clap::Error> {
    let shell: Shell = *completions_command()
        .try_get_matches_from(arguments)?
        .get_one("SHELL")
        .expect("it is required");
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut run_command().subcommands(subcommands()),
        "gputrace",
        &mut script,
    );
    Ok(String::from_utf8_lossy(&script).into_owned())
}

/// One page, with a section for each subcommand.
pub fn man(arguments: &[OsString]) -> Result<String, clap::Error> {
    man_command().try_get_matches_from(arguments)?;
    let examples = EXAMPLES.split_once("\n\n").map_or("", |(_, examples)| examples);
    let main = run_command().about("profile a GPU program").long_about(examples).version(VERSION);
    let mut page = Vec::new();
    Man::new(main).render(&mut page)?;
    for subcommand in subcommands() {
        page.extend(format!(".SH \"GPUTRACE {}\"\n", subcommand.get_name().to_uppercase()).bytes());
        let man = Man::new(subcommand);
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        page.extend(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(String::from_utf8_lossy(&page).into_owned())
}

fn subcommands() -> impl Iterator<Item = Command> {
    let all = [
        report_command(),
        import_command(),
        annotate_command(),
        gate::diff_command(),
        gate::check_command(),
        doctor_command(),
        demo_command(),
        completions_command(),
        man_command(),
    ];
    all.into_iter().chain(server::NAMES.map(server::server_command)).map(|command| {
        let name = command.get_name().trim_start_matches("gputrace ").to_owned();
        command.name(name)
    })
}

fn completions_command() -> Command {
    super::command("gputrace completions", |_| false)
        .about("Print a shell's completions, as in `gputrace completions bash > ~/.local/share/bash-completion/completions/gputrace`.")
        .arg(Arg::new("SHELL").required(true).value_parser(value_parser!(Shell)))
}

fn man_command() -> Command {
    super::command("gputrace man", |_| false)
        .about("Print the man page, as in `gputrace man | man -l -`.")
}
