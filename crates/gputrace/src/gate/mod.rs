//! `gputrace diff`, `gputrace check` and `--save-baseline`.

mod kernel_stats;
mod load;
mod numbers;
mod summary_rows;

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use analysis::gate::{self, Profile, Standing, Subject};
use job::cli::{Check, Diff};
use job::{Presentation, Remarks};
pub use load::{all as load_all, profile_of};

use crate::captures;
use crate::display;
use crate::failure::{BAD_INPUT, Failure, Result};
use crate::folder::PREVIOUS_FOLDER;

/// Returns the exit status, as [`check`] does.
pub fn diff(
    Diff { mut base, mut new, metrics, fail_above, breakdowns, grouping, presentation }: Diff,
) -> Result<u8> {
    judged(presentation, || {
        if base.is_empty() {
            [base, new] = last_two_runs()?.map(|path| vec![path]);
        }
        let mut runs = load::all(&[&base[..], &new].concat(), &grouping, &breakdowns)?;
        let new_runs = runs.split_off(base.len());
        let names =
            [&runs, &new_runs].map(|runs| runs.iter().map(|(name, _)| name.clone()).collect());
        let overviews = [&runs, &new_runs].map(|runs| runs.first()?.1.overview.clone());
        let is_same = |a: &PathBuf, b: &PathBuf| a.canonicalize().ok() == b.canonicalize().ok();
        let mut comparison =
            gate::compare([runs, new_runs], &metrics, fail_above).map_err(Failure::bad_input)?;
        if base.iter().any(|base| new.iter().any(|new| is_same(base, new))) {
            comparison.warnings.push("a run is compared with itself".into());
        }
        display::gate::comparison(&comparison, fail_above, names, overviews, presentation);
        let doubt = comparison.doubt().inspect(|doubt| display::error(doubt));
        Ok(doubt.map_or(u8::from(comparison.count(Standing::Regression) > 0), |_| BAD_INPUT))
    })
}

pub fn check(Check { budget, path, grouping, presentation }: Check) -> Result<u8> {
    judged(presentation, || {
        let mut remarks = Remarks::default();
        let budget = job::read_budget(&budget, &mut remarks)?;
        display::remarks(remarks);
        let is_limited =
            |subject: &Subject| budget.rules.iter().any(|rule| rule.subject == *subject);
        let from_stacks = Subject::FROM_STACKS.into_iter().map(|(_, subject)| subject);
        let breakdowns = BTreeSet::from_iter(from_stacks.filter(is_limited));
        let (_, profile) = load::all(&[path], &grouping, &breakdowns)?.remove(0);
        let verdicts =
            gate::check(&profile, &budget.rules, &budget.filters).map_err(Failure::bad_input)?;
        display::gate::verdicts(&verdicts, presentation);
        Ok(verdicts.iter().any(|verdict| !verdict.passed).into())
    })
}

/// Whatever goes wrong is status 2, so that 1 always means a regression.
fn judged(presentation: Presentation, judge: impl FnOnce() -> Result<u8>) -> Result<u8> {
    judge().map_err(|Failure { message, .. }| {
        display::gate::could_not_judge(&message, presentation);
        Failure::bad_input(message)
    })
}

fn last_two_runs() -> Result<[PathBuf; 2]> {
    let captures::Found { captures, imports, .. } = captures::open_all(&[".".into()])?;
    if !imports.is_empty() {
        return Err(Failure::bad_input(
            "this folder holds no run of gputrace's. Give BASE and NEW",
        ));
    }
    let [latest] = &captures[..] else {
        return Err(Failure::bad_input("this folder holds several ranks. Give BASE and NEW"));
    };
    let latest = latest.path().to_owned();
    let earlier =
        latest.with_file_name(PREVIOUS_FOLDER).join(latest.file_name().unwrap_or_default());
    if earlier.exists() {
        Ok([earlier, latest])
    } else {
        Err(Failure::bad_input(
            "there has been only one run in this folder. Run it again, or give BASE and NEW",
        ))
    }
}

/// The path `-` stands for standard output.
pub fn save_baseline(profile: &Profile, path: &Path) -> Result<()> {
    if path == "-" || path == "/dev/stdout" {
        display::to_stdout(&profile.to_baseline());
        return Ok(());
    }
    write_through(path, profile.to_baseline().as_bytes()).map_err(|error| {
        Failure::bad_input(format!("cannot write {}: {}", path.display(), display::cause(&error)))
    })?;
    display::say(&format!("wrote the baseline {}", display::path(path)));
    Ok(())
}

/// A regular file is replaced by rename, so that a failed write leaves the old baseline. A link, a device or a pipe
/// stays what it is, and is written through.
fn write_through(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let about = path.symlink_metadata().ok();
    if about.as_ref().is_some_and(|about| !about.is_file()) {
        return std::fs::write(path, content);
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let before_umask = PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(before_umask).tempfile_in(folder)?;
    if let Some(old) = about {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
