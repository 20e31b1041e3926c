//! What stands between this user and the GPU's counters, as far as can be told without trying.

use std::fs;
use std::path::PathBuf;

use backend::{Answer, Check, FoundLibrary, Health, Survey};

use crate::error::COUNTER_PERMISSION_CURE;

pub fn checks(survey: &Survey) -> Vec<Check> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let programs = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        Some((
            entry.file_name().to_str()?.parse().ok()?,
            fs::read_to_string(entry.path().join("comm")).ok()?,
        ))
    });
    let injected = std::env::var("CUDA_INJECTION64_PATH").ok().filter(|path| !path.is_empty());
    let mut checks = Vec::new();
    if let Survey {
        driver_version: Some(driver),
        library: Ok(cupti),
        counter_library: Some(for_counters),
        ..
    } = survey
    {
        checks.push(check_versions(driver, cupti, for_counters));
    }
    checks.push(check_permission(&read("/proc/driver/nvidia/params"), &read("/proc/self/status")));
    checks.extend(check_rivals(programs, injected));
    checks
}

/// `for_counters` is the copy of CUPTI that gives counters, or else how to get one.
fn check_versions(driver: &str, cupti: &FoundLibrary, for_counters: &Answer<PathBuf>) -> Check {
    let version = &cupti.version;
    let traces_only =
        format!("CUPTI {version} traces with a driver for CUDA {driver}, but gives no counters");
    let (health, text) = match for_counters {
        Ok(path) if *path == cupti.path => {
            (Health::Good, format!("CUPTI {version} fits a driver for CUDA {driver}"))
        }
        Ok(path) => {
            (Health::Good, format!("{traces_only}. They will come from {}", path.display()))
        }
        Err(cure) => (Health::Limited, format!("{traces_only}. {cure}")),
    };
    Check::new("versions", health, text)
}

fn check_permission(driver_settings: &str, process_status: &str) -> Check {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    const CAP_PERFMON: u64 = 1 << 38;
    let value = |text: &str, key: &str| {
        u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(key))?.trim(), 16).ok()
    };
    let is_privileged = value(process_status, "CapEff:")
        .is_some_and(|held| held & (CAP_SYS_ADMIN | CAP_PERFMON) != 0);
    let (health, text) = match value(driver_settings, "RmProfilingAdminOnly:") {
        Some(0) => (Health::Good, "the driver lets every user read counters".into()),
        _ if is_privileged => (Health::Good, "this user has the privilege to read counters".into()),
        Some(_) => (
            Health::Limited,
            format!("the driver keeps counters for administrators{COUNTER_PERMISSION_CURE}"),
        ),
        None => (
            Health::Limited,
            format!(
                "the driver does not say who may read counters. If they are refused, this is why{COUNTER_PERMISSION_CURE}"
            ),
        ),
    };
    Check::new("permission", health, text)
}

/// `programs` are pids, with their names.
fn check_rivals(
    programs: impl Iterator<Item = (u32, String)>,
    injected: Option<String>,
) -> Vec<Check> {
    let rival = |(pid, name): (u32, String)| {
        let cure = match name.trim() {
            "nv-hostengine" | "dcgm-exporter" => {
                "Run `dcgmi profile --pause`, and afterwards `dcgmi profile --resume`"
            }
            "ncu" | "nsys" => "Let it finish, or give it another GPU",
            _ => return None,
        };
        Some(format!("{} (pid {pid}) may hold the counters. {cure}", name.trim()))
    };
    let displaced = injected.map(|path| {
        format!(
            "gputrace will displace {path}. Run `unset CUDA_INJECTION64_PATH`, or leave that tool"
        )
    });
    Check::of_rivals(programs.filter_map(rival).chain(displaced))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_need_the_drivers_leave_or_a_capability() {
        let health = |setting: &str, capabilities: &str| {
            check_permission(
                &format!("ResmanDebugLevel: 4\n{setting}\n"),
                &format!("CapEff:\t{capabilities}\n"),
            )
            .health
        };
        assert_eq!(health("RmProfilingAdminOnly: 0", "0000000000000000"), Health::Good);
        assert_eq!(health("RmProfilingAdminOnly: 1", "000001ffffffffff"), Health::Good);
        // Root in a plain Docker container.
        assert_eq!(health("RmProfilingAdminOnly: 1", "00000000a80425fb"), Health::Limited);
        assert_eq!(health("", "0000000000000000"), Health::Limited);
    }

    #[test]
    fn a_rival_gets_a_cure() {
        let found =
            check_rivals([(7, "bash\n".into()), (9, "nv-hostengine\n".into())].into_iter(), None);
        assert!(
            matches!(&found[..], [only] if only.text.contains("(pid 9)") && only.text.contains("--pause"))
        );
    }
}
