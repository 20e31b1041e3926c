//! Choosing processes and API functions.

use model::{Process, Scope};

use crate::Pattern;

/// A pattern made of numbers and commas is a list of pids.
pub fn pids(pattern: &str) -> Option<Vec<u32>> {
    pattern.split(',').map(|pid| pid.trim().parse().ok()).collect()
}

pub fn takes_process(scope: &Scope, process: &Process) -> bool {
    let Some(pattern) = &scope.processes else { return true };
    match pids(pattern) {
        Some(pids) => pids.contains(&process.pid),
        None => {
            let pattern = Pattern::new(pattern);
            process.names().any(|name| pattern.is_in(name))
        }
    }
}

pub struct CallFilter {
    include: Option<Pattern>,
    exclude: Option<Pattern>,
}

impl CallFilter {
    pub fn new(scope: &Scope) -> Self {
        let [include, exclude] = [&scope.api_include, &scope.api_exclude]
            .map(|pattern| pattern.as_deref().map(Pattern::new));
        Self { include, exclude }
    }

    pub fn takes(&self, function: &str) -> bool {
        self.include.as_ref().is_none_or(|include| include.is_in(function))
            && !self.exclude.as_ref().is_some_and(|exclude| exclude.is_in(function))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_known_by_its_executable_its_script_or_its_pid() {
        let takes = |pattern: &str, command: &str| {
            let command = command.split(' ').map(String::from).collect();
            let scope = Scope { processes: Some(pattern.into()), ..Scope::default() };
            takes_process(&scope, &Process { pid: 42, command, ..Process::default() })
        };
        assert!(takes("^train", "/usr/bin/python3.12 -u jobs/train.py"));
        assert!(takes("^python", "/usr/bin/python3.12 -u jobs/train.py"));
        assert!(takes("7, 42", "app"));
        assert!(!takes("4", "app4"));
        assert!(!takes("train", "/train/app train.py"));
    }
}
