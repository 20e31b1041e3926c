//! The `gputrace` command: parse, launch, supervise, print.

mod allocator;
mod annotate;
mod attach;
mod captures;
mod demo;
mod display;
mod doctor;
mod failure;
mod folder;
mod formats;
mod gate;
mod importing;
mod kernel_lines;
mod launch;
mod live;
mod machine;
mod ownership;
mod plan;
mod probe;
mod processes;
mod report_command;
mod run;
mod seal;
mod server;
mod top;

use std::process::ExitCode;

use failure::{BAD_INPUT, Failure, Result, TOOL_FAILED};
use job::Remarks;
use job::cli::{Invocation, ServerAction, ServerCommand};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match arguments.first().and_then(|first| first.to_str()) {
        Some(probe::SUBCOMMAND) => return probe::serve(),
        Some(demo::SAMPLE_SUBCOMMAND) => return vector_ops::main(),
        _ => {}
    }
    allocator::keep_freed_batches();
    let mut remarks = Remarks::default();
    let invocation = job::cli::parse(arguments, &mut remarks).unwrap_or_else(|error| {
        if error.use_stderr() {
            run::note_refused_command_line();
        }
        error.exit()
    });
    let is_gate = matches!(invocation, Invocation::Diff(_) | Invocation::Check(_));
    let status = execute(invocation, remarks).unwrap_or_else(|Failure { status, message }| {
        display::error(&message);
        status
    });
    ExitCode::from(match display::stdout_failure().inspect(|why| display::error(why)) {
        Some(_) if status == 0 && is_gate => BAD_INPUT,
        Some(_) if status == 0 => TOOL_FAILED,
        _ => status,
    })
}

/// Returns the exit status.
fn execute(invocation: Invocation, mut remarks: Remarks) -> Result<u8> {
    match invocation {
        Invocation::Run { options, input, program } => {
            let file =
                input.as_ref().map(|path| job::InputFile::read(path, &mut remarks)).transpose();
            let surroundings = machine::surroundings(&program);
            let jobs = file
                .and_then(|file| job::jobs(&options, file.as_ref(), &surroundings, &mut remarks));
            display::set_level(jobs.iter().flatten().find_map(|job| job.launch.log_level));
            display::remarks(remarks);
            let jobs = jobs.inspect_err(|_| run::note_refused_command_line())?;
            let inputs = Vec::from_iter(input.into_iter().chain(options.extra_counters));
            run::run(jobs, &program, &inputs)
        }
        Invocation::Report { options, paths } => report_command::report(&paths, &options),
        Invocation::Import { path, directory } => {
            importing::import_command(&path, directory.as_deref())
        }
        Invocation::Annotate { options, path, kernel } => {
            annotate::annotate(&path, kernel.as_deref(), &options)
        }
        Invocation::Server(ServerCommand { action, target, options }) => {
            display::set_level(options.log_level);
            match action {
                ServerAction::Start { duration_ns } => {
                    server::start(&target, duration_ns, &options)
                }
                ServerAction::Stop => server::stop(&target, &options),
                ServerAction::Snapshot => server::snapshot(&target, &options),
                ServerAction::Status => server::status(&target),
                ServerAction::Top { refreshes } => top::top(&target, refreshes, &options),
            }
        }
        Invocation::Demo { options } => demo::demo(&options),
        Invocation::Doctor { options, program } => doctor::doctor(&options, &program),
        Invocation::Print(text) => {
            display::to_stdout(&text);
            Ok(0)
        }
        Invocation::Diff(diff) => gate::diff(diff),
        Invocation::Check(check) => gate::check(check),
    }
}
