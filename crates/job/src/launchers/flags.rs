//! Reading a launcher's own flags from its command line.

/// MPI's flags that take a name and a value.
const PAIRS: &str = "mca gmca omca prtemca pmixmca gpmixmca env genv";

/// A launcher's own flags, without their hyphens, and their values.
pub struct Flags<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Flags<'a> {
    pub fn of(arguments: &'a [String], switches: &str) -> Self {
        let mut flags = Vec::new();
        // Each program of a job has flags of its own, which end at its name.
        for section in arguments.split(|word| word == ":") {
            let mut words = section.iter().map(String::as_str).peekable();
            while let Some(word) = words.next_if(|word| word.starts_with('-') && *word != "--") {
                let flag = word.trim_start_matches('-');
                let is_in = |names: &str| names.split(' ').any(|name| name == flag);
                if let Some(attached) = flag.split_once('=').or_else(|| split_short_flag(word)) {
                    flags.push(attached);
                } else if is_in(PAIRS) {
                    words.next_if(|setting| !setting.contains('='));
                    words.next();
                } else if is_in(switches) {
                    flags.push((flag, ""));
                } else {
                    flags.extend(words.next_if(|word| !word.starts_with('-')).map(|it| (flag, it)));
                }
            }
        }
        Self(flags)
    }

    pub fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(flag, _)| names.contains(flag)).map(|(_, value)| *value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(&[name]).next().is_some()
    }

    pub fn last(&self, names: &[&str]) -> Option<String> {
        self.values(names).last().map(String::from)
    }

    /// The hosts that the flags in `lists` give, or else those in the files that the flags in `files` name.
    /// `None` if there are none.
    pub fn hosts(&self, lists: &[&str], files: &[&str]) -> Option<Vec<String>> {
        let listed = self.values(lists).flat_map(|list| list.split(',')).filter_map(host_of);
        let in_files = self.values(files).flat_map(hosts_in_file);
        [Vec::from_iter(listed), Vec::from_iter(in_files)].into_iter().find(|it| !it.is_empty())
    }
}

/// Splits a short flag from a value in the same word, as in `-N1` and `-wnode3`.
/// MPI's long flags have one hyphen too, as in `-wdir`.
fn split_short_flag(word: &str) -> Option<(&str, &str)> {
    let (letter, value) = word.strip_prefix('-')?.split_at_checked(1)?;
    let is_host = letter == "w" && !["", "d", "dir"].contains(&value);
    (is_host || value.starts_with(|c: char| c.is_ascii_digit())).then_some((letter, value))
}

pub fn hosts_in_file(path: &str) -> Vec<String> {
    // Reading a pipe would leave nothing in it for the launcher.
    if !std::path::Path::new(path).is_file() {
        return Vec::new();
    }
    std::fs::read_to_string(path).unwrap_or_default().lines().filter_map(host_of).collect()
}

/// The host that an entry names, without its count of slots or a comment.
pub fn host_of(entry: &str) -> Option<String> {
    let host = entry.trim().split([' ', '\t', ':', '#']).next()?;
    (!host.is_empty()).then(|| host.into())
}
