//! `gputrace diff` and `gputrace check`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use model::GroupBy;
use model::budget::Subject;

use crate::Presentation;
use crate::value::{Value, one_of};

#[derive(Debug)]
pub struct Diff {
    /// Both are empty for the last two runs in the working folder.
    pub base: Vec<PathBuf>,
    pub new: Vec<PathBuf>,
    pub metrics: Vec<String>,
    /// In percent.
    pub fail_above: Option<f64>,
    /// The kinds of row from stacks that are compared too.
    pub breakdowns: BTreeSet<Subject>,
    pub grouping: Grouping,
    pub presentation: Presentation,
}

#[derive(Debug)]
pub struct Check {
    pub budget: PathBuf,
    pub path: PathBuf,
    pub grouping: Grouping,
    pub presentation: Presentation,
}

/// How to make a run's rows. What is not given is taken from a baseline, or from the run's own flags.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    pub group_by: Option<GroupBy>,
    pub step_range: Option<String>,
}

pub(super) fn diff(arguments: &[OsString]) -> Result<Diff, clap::Error> {
    let matches = diff_command().try_get_matches_from(arguments)?;
    let paths = |names: [&str; 2]| -> Vec<PathBuf> {
        names.iter().flat_map(|name| matches.get_many(name)).flatten().cloned().collect()
    };
    let base = paths(["BASE", "base"]);
    let mut new = paths(["NEW", "new"]);
    if new.is_empty() && !base.is_empty() {
        new.push(".".into());
    }
    let metrics = matches.get_many::<String>("metric").into_iter().flatten().cloned().collect();
    let fail_above = matches.get_one("fail-above").copied();
    let (grouping, presentation) = grouping_and_presentation(&matches);
    let breakdowns = matches.get_many("by").into_iter().flatten().copied().collect();
    Ok(Diff { base, new, metrics, fail_above, breakdowns, grouping, presentation })
}

pub(super) fn check(arguments: &[OsString]) -> Result<Check, clap::Error> {
    let matches = check_command().try_get_matches_from(arguments)?;
    let [budget, path] =
        ["budget", "PATH"].map(|name| matches.get_one(name).cloned().unwrap_or_default());
    let (grouping, presentation) = grouping_and_presentation(&matches);
    Ok(Check { budget, path, grouping, presentation })
}

pub(super) fn diff_command() -> Command {
    let repeats = |name| {
        path(name)
            .long(name)
            .value_name("PATH")
            .num_args(1..)
            .action(ArgAction::Append)
            .conflicts_with("BASE")
    };
    command("diff")
        .about("Compare two runs, and tell change from noise. With no paths, it compares the last two runs in this folder.")
        .arg(path("BASE").help("An output folder, a capture, a baseline, a kernel_stats.csv or another tool's trace"))
        .arg(path("NEW").help("The run to compare with BASE, in any of the same forms [default: the working folder]"))
        .arg(repeats("base").help("Use these repeats of the base run in place of BASE. Repeats make the noise smaller"))
        .arg(repeats("new").requires("base").help("Use these repeats of the new run in place of NEW"))
        .arg(
            Arg::new("fail-above").long("fail-above").value_name("PERCENT").value_parser(percent)
                .help("Exit with 1 if the total, a kernel or a range rose by more than this, such as 5%"),
        )
        .arg(
            Arg::new("metric").long("metric").value_name("NAME").value_delimiter(',').action(ArgAction::Append).default_value("time")
                .help("Gate on these metrics, with commas between them: time, copy_time, step_time, idle, step_launches, launches, bytes, syncs, calls, peak_memory, registers or a counter"),
        )
        .arg(
            Arg::new("by").long("by").value_name("KIND").value_delimiter(',').action(ArgAction::Append)
                .value_parser(|word: &str| one_of(&[word.into()], &Subject::FROM_STACKS))
                .help("Also compare and gate these rows, with commas between: line, operator or module"),
        )
}

pub(super) fn check_command() -> Command {
    command("check")
        .about("Hold a run to fixed limits.")
        .arg(
            path("budget")
                .long("budget")
                .value_name("FILE")
                .required(true)
                .help("Read the limits from this YAML or JSON file"),
        )
        .arg(path("PATH").default_value(".").help(
            "An output folder, a capture, a baseline, a kernel_stats.csv or another tool's trace",
        ))
}

fn command(name: &'static str) -> Command {
    let group_by = |word: &str| GroupBy::from_words(&[word.into()]);
    let has_page = name == "diff";
    let styles =
        Presentation::NAMED.into_iter().chain(has_page.then_some(("html", Presentation::Html)));
    let styles = Vec::from_iter(styles);
    let presentation = move |word: &str| one_of(&[word.into()], &styles);
    Command::new(name)
        .bin_name(format!("gputrace {name}"))
        .no_binary_name(true)
        .max_term_width(120)
        .after_help(
            "The exit status is 0 for a pass, 1 for a failure, and 2 if it could not judge.",
        )
        .arg(
            Arg::new("format")
                .long("format")
                .value_name("STYLE")
                .value_parser(presentation)
                .default_value("table")
                .help(if has_page {
                    "Print the result as a table, markdown, json or html. Redirect the html to a file"
                } else {
                    "Print the result as a table, markdown or json"
                }),
        )
        .arg(
            Arg::new("group-by")
                .long("group-by")
                .value_name("KEY")
                .value_parser(group_by)
                .help("Choose which launches share a row: name, shape or variant [default: that of a baseline, or name]"),
        )
        .arg(
            Arg::new("step-range").long("step-range").value_name("NAME").help(
                "Take the ranges of this name as the steps [default: those of a baseline, or of each run]",
            ),
        )
}

fn grouping_and_presentation(matches: &ArgMatches) -> (Grouping, Presentation) {
    let group_by = matches.get_one("group-by").copied();
    let step_range = matches.get_one("step-range").cloned();
    (Grouping { group_by, step_range }, *matches.get_one("format").expect("it has a default"))
}

fn path(name: &'static str) -> Arg {
    Arg::new(name).value_parser(value_parser!(PathBuf))
}

fn percent(word: &str) -> Result<f64, &'static str> {
    // Without the sign, 0.05 could be meant as 5%.
    let number = word.strip_suffix('%').or((word == "0").then_some(word));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a percentage with its sign, such as 5%")
}
