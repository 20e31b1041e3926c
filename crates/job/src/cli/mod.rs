//! The command line.

mod gate;
mod manuals;
mod server;

use std::env::consts::ARCH;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
pub use gate::{Check, Diff, Grouping};
pub use server::{ServerAction, ServerCommand};

use crate::options::{Group, SPECS, Spec, flag};
use crate::unsupported::Unsupported;
use crate::value::{Shape, boolean};
use crate::{Options, Remarks};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const EXAMPLES: &str = "\
gputrace finds why a GPU program is slow, and which line to change.

  gputrace -- ./app                          step time, findings and top lines
  gputrace --sys-trace -f pftrace -- ./app   everything, for ui.perfetto.dev
  gputrace --set basic --stats -- ./app      a first look with counters
  gputrace --pc-sampling -- ./app            the slow lines inside kernels
  gputrace annotate DIR KERNEL               that kernel's source, line by line
  gputrace -i input.yaml --kernel-names divide_kernel -- ./app
  gputrace report DIR -f html json           other outputs, with no GPU
  gputrace diff BASE NEW --fail-above 5%     fail on a regression
  gputrace --standby -- ./server             then gputrace start, stop or top
  gputrace doctor, gputrace demo             check this machine, try a sample";

const EVERYDAY_FLAGS: &str = "
  -s, --sys-trace        trace everything; -r leaves out the driver API
  --pmc COUNTER...       collect hardware counters; -L lists them
  -i FILE                read counters or jobs from text, JSON or YAML
  --kernel-names NAME... keep only these kernels
  --attach PID           profile a process that is already running
  -f FORMAT...           csv (the default), json, pftrace, rocpd, html, parquet
  -d DIR, -o NAME        the output folder, and a prefix for its files
  --stats, --calls       print every table, or a row for each call
  --live                 print each activity as it happens

--help lists every flag.";

#[derive(Debug)]
pub enum Invocation {
    Run {
        options: Options,
        input: Option<PathBuf>,
        program: Vec<OsString>,
    },
    Report {
        options: Options,
        paths: Vec<PathBuf>,
    },
    Import {
        path: PathBuf,
        directory: Option<PathBuf>,
    },
    Annotate {
        options: Options,
        path: PathBuf,
        kernel: Option<String>,
    },
    Demo {
        options: Options,
    },
    Diff(Diff),
    Check(Check),
    Server(ServerCommand),
    Doctor {
        options: Options,
        program: Vec<OsString>,
    },
    /// A manual or a script of completions.
    Print(String),
}

/// Parses the arguments after the program's own name. Help and the version come back as errors that
/// know how to print themselves.
pub fn parse(arguments: Vec<OsString>, remarks: &mut Remarks) -> Result<Invocation, clap::Error> {
    let mut arguments = attach_boolean_words(arguments);
    match arguments.first().and_then(|first| first.to_str()) {
        Some("report") => {
            arguments.remove(0);
            let matches = report_command().try_get_matches_from(&arguments).or_else(|error| {
                // In `report -f csv DIR`, the list has taken the path.
                let last = arguments.len().min(1);
                arguments.rotate_right(last);
                let may_be_swallowed = error.kind() == ErrorKind::MissingRequiredArgument;
                may_be_swallowed
                    .then(|| report_command().try_get_matches_from(&arguments).ok())
                    .flatten()
                    .ok_or(error)
            })?;
            let paths = matches.get_many("path").into_iter().flatten().cloned().collect();
            Ok(Invocation::Report { options: options(&matches, remarks)?, paths })
        }
        Some("import") => {
            let matches = import_command().try_get_matches_from(&arguments[1..])?;
            let path = matches.get_one::<PathBuf>("path").expect("it is required").clone();
            Ok(Invocation::Import { path, directory: options(&matches, remarks)?.output_directory })
        }
        Some("annotate") => {
            let matches = annotate_command().try_get_matches_from(&arguments[1..])?;
            let path = matches.get_one::<PathBuf>("path").expect("it is required").clone();
            let kernel = matches.get_one("kernel").cloned();
            Ok(Invocation::Annotate { options: options(&matches, remarks)?, path, kernel })
        }
        Some("diff") => gate::diff(&arguments[1..]).map(Invocation::Diff),
        Some("check") => gate::check(&arguments[1..]).map(Invocation::Check),
        Some(name) if server::NAMES.contains(&name) => {
            server::parse(name, &arguments[1..], remarks).map(Invocation::Server)
        }
        Some("completions") => manuals::completions(&arguments[1..]).map(Invocation::Print),
        Some("man") => manuals::man(&arguments[1..]).map(Invocation::Print),
        Some("doctor" | "--doctor") => {
            let matches = doctor_command().try_get_matches_from(&arguments[1..])?;
            let program = matches.get_many("program").into_iter().flatten().cloned().collect();
            Ok(Invocation::Doctor { options: options(&matches, remarks)?, program })
        }
        Some("demo") => {
            let matches = demo_command().try_get_matches_from(&arguments[1..])?;
            Ok(Invocation::Demo { options: options(&matches, remarks)? })
        }
        _ => {
            let lacks_separator = !arguments.iter().any(|word| word == "--" || only_plans(word));
            parse_run(arguments, remarks).map_err(|error| match error.kind() {
                // A flag that takes a list, such as `-f` or `-P`, swallows a program that follows it.
                ErrorKind::InvalidValue | ErrorKind::UnknownArgument if lacks_separator => {
                    with_separator_hint(&error)
                }
                _ => error,
            })
        }
    }
}

fn parse_run(
    mut arguments: Vec<OsString>,
    remarks: &mut Remarks,
) -> Result<Invocation, clap::Error> {
    if arguments.is_empty() {
        arguments.push("-h".into());
    }
    let mut command = run_command();
    if arguments.iter().take_while(|word| *word != "--").any(|word| word == "-h") {
        command = command.override_help(format!("{EXAMPLES}\n{EVERYDAY_FLAGS}"));
    }
    let matches = command.try_get_matches_from(arguments)?;
    if let Some(word) = matches.get_one::<OsString>("misplaced") {
        let word = word.to_string_lossy();
        return Err(clap::Error::raw(
            ErrorKind::InvalidSubcommand,
            format!(
                "`{word}` is not a flag or a subcommand. If it is the program, put `--` before it: gputrace [OPTIONS] -- {word}\n"
            ),
        ));
    }
    let program = matches.get_many("program").into_iter().flatten().cloned().collect();
    Ok(Invocation::Run {
        options: options(&matches, remarks)?,
        input: matches.get_one("input").cloned(),
        program,
    })
}

fn with_separator_hint(error: &clap::Error) -> clap::Error {
    let text = error.to_string();
    let text = text.trim_start_matches("error: ").trim_end();
    invalid(format!(
        "{text}\nIf the command line names a program, put `--` before it: gputrace [OPTIONS] -- ./app"
    ))
}

/// Whether a flag makes gputrace print something instead of running a program.
fn only_plans(word: &OsString) -> bool {
    ["--dry-run", "--echo", "--list", "-L"]
        .iter()
        .any(|flag| word.to_string_lossy().starts_with(flag))
}

/// What can still be told of a run whose command line or input file was refused.
pub struct IntendedRun {
    /// For each of its jobs, only the options that say where the capture was to go.
    pub places: Vec<Options>,
    pub program: Vec<OsString>,
}

/// `None` if the arguments were not meant to run a program. Clap stops at the first error, so the flags that matter
/// are picked out first.
pub fn intended_run(arguments: &[OsString]) -> Option<IntendedRun> {
    let mut parts = arguments.splitn(2, |word| word == "--");
    let flags = parts.next()?;
    let program = parts.next();
    let is_a_path = |word: &OsString| word.as_encoded_bytes().contains(&b'/');
    let has_subcommand = flags
        .first()
        .is_some_and(|word| !word.to_string_lossy().starts_with('-') && !is_a_path(word));
    let place_flags = place_flags(flags);
    let names_a_run = program.is_some() || !place_flags.is_empty() || flags.iter().any(is_a_path);
    if !names_a_run || has_subcommand || flags.iter().any(only_plans) {
        return None;
    }
    let matches = run_command().try_get_matches_from(place_flags).ok()?;
    let given = options(&matches, &mut Remarks::default()).ok()?;
    let in_file =
        matches.get_one::<PathBuf>("input").and_then(|path| crate::input::read_places(path));
    let in_file = in_file.unwrap_or_else(|| vec![Options::default()]);
    let places = in_file.iter().map(|job| given.over(job, &mut Remarks::default())).collect();
    Some(IntendedRun { places, program: program.unwrap_or_default().to_vec() })
}

/// The words that give `-d`, `-o` and `-i`, with their values.
fn place_flags(flags: &[OsString]) -> Vec<OsString> {
    const NAMES: [&str; 6] = ["-d", "-o", "-i", "--output-directory", "--output-file", "--input"];
    let mut kept = Vec::new();
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        // Switches may stand before the flag in the same word, as in `-Sd`.
        let text = word.to_string_lossy();
        let Some(after_dash) = text.strip_prefix('-') else { continue };
        let flag = format!("-{}", after_dash.trim_start_matches(['s', 'r', 'S', 'D', 'T', 'M']));
        if NAMES.contains(&&*flag) {
            kept.extend(words.next().into_iter().flat_map(|value| [word.clone(), value.clone()]));
        } else if NAMES.iter().any(|name| flag.starts_with(name)) {
            kept.push(word.clone());
        }
    }
    kept
}

fn run_command() -> Command {
    let input = Arg::new("input")
        .short('i')
        .long("input")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf));
    let words =
        |name| Arg::new(name).num_args(1..).value_parser(value_parser!(OsString)).hide(true);
    let unsupported = Unsupported::all()
        .map(|Unsupported { key, shape, .. }| argument(key, None, shape).hide(true));
    command("gputrace", |spec| spec.group != Group::Report)
        .about(EXAMPLES)
        .override_usage("gputrace [OPTIONS] -- PROGRAM [ARGS]...\n       gputrace [OPTIONS] --attach PID\n       gputrace start|stop|snapshot|status|top [DIR|PID]\n       gputrace report PATH... [OPTIONS]\n       gputrace import PATH [-d DIR]\n       gputrace annotate PATH [KERNEL] [OPTIONS]\n       gputrace diff [BASE [NEW]] [OPTIONS]\n       gputrace check --budget FILE [PATH] [OPTIONS]\n       gputrace doctor [-- PROGRAM]\n       gputrace demo\n       gputrace completions SHELL\n       gputrace man")
        .version(format!("{VERSION}\nversion: {VERSION}\nsystem_name: Linux\nsystem_processor: {ARCH}"))
        .disable_version_flag(true)
        .arg(Arg::new("version").short('v').short_alias('V').long("version").action(ArgAction::Version).help("Print the version"))
        .arg(input.help("Read counters or jobs from a text, JSON or YAML file"))
        .args(unsupported)
        .arg(words("misplaced").trailing_var_arg(false))
        .arg(words("program").last(true))
}

fn report_command() -> Command {
    let path = required_path().num_args(1..).action(ArgAction::Append);
    command("gputrace report", |spec| matches!(spec.group, Group::Output | Group::Summaries | Group::Filters | Group::Report))
        .about("Make a run's outputs again from its capture, with no GPU. An option that is not given keeps the value that it had in the run.")
        .arg(path.help("An output folder, a capture, or a trace of torch.profiler, nsys or rocprofv3. Several paths, or the ranks in one folder, are merged into one report"))
        .mut_arg("output_directory", |flag| flag.help("Write to this folder [default: the one that holds the capture]"))
}

fn import_command() -> Command {
    command("gputrace import", |spec| spec.key == "output_directory")
        .about("Keep another tool's trace as a capture, which is quicker to read again. report, diff and check also take the trace itself.")
        .arg(required_path().help("torch.profiler's JSON, nsys's SQLite export, rocprofv3's JSON, CSV or database, or a folder of ranks"))
        .mut_arg("output_directory", |flag| flag.help("Write to this folder [default: a new one, named after the trace]"))
}

fn annotate_command() -> Command {
    const KEYS: [&str; 8] = [
        "user_code",
        "truncate_kernels",
        "mangled_kernels",
        "processes",
        "device",
        "from",
        "to",
        "window",
    ];
    let kernel = Arg::new("kernel").value_name("KERNEL");
    command("gputrace annotate", |spec| KEYS.contains(&spec.key))
        .about("Print kernels' source, with each line's share of the samples, its main stall and its excess over the ideal.")
        .arg(required_path().help("The output folder or the capture of a run with --pc-sampling or --set source"))
        .arg(kernel.help("A kernel's short, demangled or mangled name, or a part of one [default: the three with the most time]"))
}

fn demo_command() -> Command {
    command("gputrace demo", |spec| {
        matches!(spec.group, Group::Output | Group::Summaries | Group::Setup)
    })
    .about("Profile a built-in sample, and show the summary of a recorded training run. It works without a GPU too.")
    .mut_arg("output_directory", |flag| flag.help("Write to this folder [default: gputrace-demo]"))
}

fn doctor_command() -> Command {
    let program = Arg::new("program")
        .value_name("PROGRAM")
        .num_args(1..)
        .last(true)
        .value_parser(value_parser!(OsString));
    command("gputrace doctor", |spec| ["cupti", "rocm_root"].contains(&spec.key))
        .about("Check the driver, GPUs, libraries and permissions, and measure a known sample. Exits with 1 if tracing will not work.")
        .arg(program.help("Look for the libraries where this program would find them. The program is not run"))
}

fn required_path() -> Arg {
    Arg::new("path").value_name("PATH").required(true).value_parser(value_parser!(PathBuf))
}

fn command(name: &'static str, offers: impl Fn(&Spec) -> bool) -> Command {
    let arguments = SPECS.iter().filter(|spec| offers(spec)).map(|spec| {
        argument(spec.key, spec.short, spec.shape)
            .visible_aliases(spec.aliases.iter().map(|alias| flag(alias)))
            .value_name(spec.value_name)
            .help(spec.help)
            .help_heading(format!("{:?}", spec.group))
    });
    Command::new(name)
        .bin_name(name)
        .no_binary_name(true)
        .max_term_width(120)
        .args_override_self(true)
        .args(arguments)
}

fn argument(key: &'static str, short: Option<char>, shape: Shape) -> Arg {
    let argument = Arg::new(key).long(flag(key)).short(short);
    match shape {
        Shape::Switch => {
            argument.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
        Shape::OptionalWord => argument.num_args(0..=1).default_missing_value("true"),
        Shape::Word => argument,
        Shape::Words => argument.num_args(1..),
        Shape::OptionalWords => argument.num_args(0..),
        Shape::Lists => argument.num_args(1..).action(ArgAction::Append),
    }
}

/// Turns `--stats no` into `--stats=no`. Any other word after a switch is left for what follows.
fn attach_boolean_words(arguments: Vec<OsString>) -> Vec<OsString> {
    let ours = SPECS.iter().flat_map(|spec| {
        spec.aliases.iter().chain([&spec.key]).map(|key| (*key, spec.short, spec.shape))
    });
    let switches: Vec<String> = (ours
        .chain(Unsupported::all().map(|option| (option.key, None, option.shape)))
        .filter(|(.., shape)| *shape == Shape::Switch))
    .flat_map(|(key, short, _)| {
        short.map(|short| format!("-{short}")).into_iter().chain([format!("--{}", flag(key))])
    })
    .collect();
    let mut joined = Vec::new();
    let mut arguments = arguments.into_iter().peekable();
    while let Some(mut argument) = arguments.next_if(|argument| argument != "--") {
        if switches.iter().any(|switch| argument == **switch)
            && let Some(word) = arguments.next_if(|word| word.to_str().and_then(boolean).is_some())
        {
            argument.push("=");
            argument.push(word);
        }
        joined.push(argument);
    }
    joined.extend(arguments);
    joined
}

fn options(matches: &ArgMatches, remarks: &mut Remarks) -> Result<Options, clap::Error> {
    let given = |key| {
        let occurrences = matches.try_get_occurrences::<String>(key).ok()??;
        Some(occurrences.map(|words| words.cloned().collect()).collect::<Vec<Vec<String>>>())
    };
    let mut options = Options::default();
    for spec in SPECS {
        if let Some(lists) = given(spec.key) {
            (spec.set)(&mut options, &lists)
                .map_err(|why| invalid(format!("--{}: {why}", flag(spec.key))))?;
        }
    }
    for option in Unsupported::all() {
        if let Some(lists) = given(option.key) {
            option.warn_if_set(&lists.concat().concat(), &mut options, remarks);
        }
    }
    Ok(options)
}

fn invalid(message: String) -> clap::Error {
    clap::Error::raw(ErrorKind::InvalidValue, message + "\n")
}
