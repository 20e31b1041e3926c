//! Profiling the built-in sample as a user would, and checking what comes out.

use std::path::Path;
use std::process::{Command, Stdio};

use analysis::gate::{BYTES, LAUNCHES, Profile, Subject, TIME};
use analysis::words::number;
use sdk::probe::{Check, Health};

use crate::demo::SAMPLE_SUBCOMMAND;
use crate::gate;

pub fn tracing(gputrace: &Path, library: &Path) -> Check {
    let expected = [(LAUNCHES, vector_ops::LAUNCHES), (BYTES, vector_ops::BYTES_COPIED)];
    judge("tracing", Health::Broken, profile(gputrace, library, &["--kernel-trace"]), &expected)
}

pub fn counters(gputrace: &Path, library: &Path) -> Check {
    const COUNTER: &str = "warps_launched";
    let measured = profile(gputrace, library, &["--pmc", COUNTER]);
    judge("counters", Health::Limited, measured, &[(COUNTER, vector_ops::WARPS)])
}

/// Compares the sample's totals with those `expected`. A run that fails gets the health `if_refused`, whereas a wrong
/// number is always [`Health::Broken`].
fn judge(
    topic: &'static str,
    if_refused: Health,
    measured: Result<Profile, String>,
    expected: &[(&str, usize)],
) -> Check {
    let items = match measured {
        Ok(profile) => profile.items,
        Err(why) => return Check::new(topic, if_refused, why),
    };
    let total = |metric| items.iter().find(|item| item.kind == Subject::Total)?.value(metric);
    let figures = expected.iter().map(|(metric, _)| format!("{} {metric}", number(total(metric))));
    let gave = format!("the sample gave {}", figures.collect::<Vec<_>>().join(" and "));
    match expected.iter().find(|(metric, value)| total(metric) != Some(*value as f64)) {
        None if total(TIME) > Some(0.0) => {
            Check::new(topic, Health::Good, format!("{gave}, as it should"))
        }
        None => Check::new(
            topic,
            Health::Broken,
            format!("{gave}, but no times. Try another library, with --cupti PATH"),
        ),
        Some((metric, value)) => {
            let should = format!("{} {metric}", number(Some(*value as f64)));
            Check::new(
                topic,
                Health::Broken,
                format!("{gave}, and should give {should}. Try another library, with --cupti PATH"),
            )
        }
    }
}

fn profile(gputrace: &Path, library: &Path, flags: &[&str]) -> Result<Profile, String> {
    let folder =
        tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    let mut command = Command::new(gputrace);
    command
        .args(["--log-level", "warning", "--timeout", "60", "-f", "none", "-o", "trial", "-d"])
        .arg(folder.path());
    command.arg("--cupti").arg(library).args(flags).arg("--").arg(gputrace).arg(SAMPLE_SUBCOMMAND);
    // If the trial took itself for one rank of a job, it would write a capture that lacks the other ranks.
    for name in model::Position::variables() {
        command.env_remove(name);
    }
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("cannot run the sample: {error}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let complaint =
        said.lines().next().map(|line| line.splitn(3, ": ").last().unwrap_or(line).to_owned());
    let profile = gate::load_all(&[folder.path().to_owned()], &Default::default(), &[].into())
        .map(|mut runs| runs.remove(0).1);
    profile.map_err(|failure| complaint.unwrap_or(failure.message))
}

#[cfg(test)]
mod tests {
    use analysis::gate::KernelTotals;

    use super::*;

    #[test]
    fn a_wrong_count_is_worse_than_a_refusal() {
        let health = |measured| judge("", Health::Limited, measured, &[(LAUNCHES, 16)]).health;
        let of = |calls| {
            Ok(Profile::of_kernel_totals(&[KernelTotals {
                name: "k".into(),
                calls,
                nanoseconds: 1.0,
                deviation: 0.0,
            }]))
        };
        assert_eq!(
            [of(16), Err(String::new()), of(15)].map(health),
            [Health::Good, Health::Limited, Health::Broken]
        );
    }
}
