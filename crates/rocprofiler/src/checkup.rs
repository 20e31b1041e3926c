//! What stands between this user and an AMD GPU, as far as can be told without tracing.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use backend::{Check, Health, Survey};

use crate::launch::TOOLS;
use crate::platform::AMD;

pub fn checks(survey: &Survey) -> Vec<Check> {
    // An SDK of an unsupported version is never started, so any that the survey found is supported.
    let fits = survey.library.iter().map(|library| {
        let text = format!("rocprofiler-sdk {} is a supported version", library.version);
        Check::new("versions", Health::Good, text)
    });
    let others = std::env::var(TOOLS).ok().filter(|tools| !tools.is_empty());
    let rival = others.map(|tools| {
        format!("{tools} will be loaded too, and may hold the counters. Run `unset {TOOLS}`")
    });
    // The SDK gives no name to a GPU whose device file it could not open, whatever the cause.
    let unnamed =
        survey.gpus.iter().flatten().filter(|gpu| gpu.architecture.is_empty()).map(|gpu| {
            Check::new(
                "permission",
                Health::Limited,
                format!("GPU {} cannot be opened, so it cannot be traced or counted", gpu.ordinal),
            )
        });
    fits.chain([permission(&closed_nodes())])
        .chain(unnamed)
        .chain(Check::of_rivals(rival))
        .collect()
}

fn closed_nodes() -> Vec<PathBuf> {
    let nodes = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let nodes = nodes.filter(|node| node.file_name().to_string_lossy().starts_with("renderD"));
    let is_closed = |node: &PathBuf| {
        let opened = File::options().read(true).write(true).open(node);
        opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    nodes.map(|node| node.path()).chain([AMD.device_node.into()]).filter(is_closed).collect()
}

fn permission(closed: &[PathBuf]) -> Check {
    let Some(first) = closed.first() else {
        return Check::new(
            "permission",
            Health::Good,
            "no GPU's device file is closed to this user",
        );
    };
    let text = format!(
        "this user cannot open {}. Unless a scheduler gave that GPU to another job, run \
         `sudo usermod -aG render,video $USER` and log in again",
        first.display()
    );
    Check::new("permission", Health::Limited, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_device_file_gets_a_cure() {
        let check = permission(&["/dev/kfd".into()]);
        assert!(check.health == Health::Limited && check.text.contains("/dev/kfd"), "{check:?}");
        assert_eq!(permission(&[]).health, Health::Good);
    }
}
