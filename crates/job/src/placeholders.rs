//! `%hostname%`, `{pid}`, `%env{X}%` and the rest, in the names of outputs.
//!
//! Placeholders that differ by process stay in the name until the processes are known. A value never holds
//! a slash, and never makes a part of a path `..`.

use std::path::{Component, Path, PathBuf};

use model::{Process, RANK_VARIABLES, Rank};

use crate::{Error, Result, Surroundings};

const BY_PROCESS: [&str; 5] = ["%pid%", "%ppid%", "%nid%", "%rank%", "%size%"];
const SHORT_FORMS: [(&str, &str); 5] =
    [("%h", "hostname"), ("%p", "pid"), ("%j", "job"), ("%r", "rank"), ("%s", "size")];
const VARIABLE_FORMS: [(&str, &str); 5] =
    [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];
/// A placeholder's value is cut to this length, to leave room for the rest of the file's name.
const MAX_VALUE_BYTES: usize = 128;

pub struct Placeholders<'a> {
    pub surroundings: &'a Surroundings,
    /// The rank of gputrace itself.
    pub rank: Option<Rank>,
}

impl Placeholders<'_> {
    pub(crate) fn in_name(&self, template: &str) -> String {
        let parts: Vec<_> = template
            .split('/')
            .map(|part| self.in_part(part))
            .filter(|part| !part.is_empty())
            .collect();
        parts.join("/")
    }

    /// The folder that all processes share, and below it the part that differs by process.
    pub(crate) fn in_folder(&self, template: &Path) -> Result<(PathBuf, Option<String>)> {
        let mut shared = PathBuf::new();
        let mut own = Vec::new();
        for (index, component) in template.components().enumerate() {
            let part = match (component, component.as_os_str().to_str()) {
                (_, Some("%cwd%" | "{cwd}")) if index == 0 => continue,
                (Component::Normal(_), Some(part)) => self.in_part(part),
                _ if own.is_empty() => {
                    shared.push(component);
                    continue;
                }
                _ => {
                    return Err(Error(format!(
                        "{}: `..` cannot follow a part of the path that differs by process",
                        template.display()
                    )));
                }
            };
            match part.as_str() {
                "" => {}
                _ if own.is_empty() && !differs_by_process(&part) => shared.push(part),
                _ => own.push(part),
            }
        }
        let shared = if shared.as_os_str().is_empty() { ".".into() } else { shared };
        Ok((shared, (!own.is_empty()).then(|| own.join("/"))))
    }

    /// For a file that the whole process tree shares, gputrace stands for the process.
    pub fn for_launcher(&self, name: &str) -> String {
        let number =
            |key| self.surroundings.system.get(key).and_then(|id| id.parse().ok()).unwrap_or(0);
        for_process(
            name,
            &Process { pid: number("pid"), parent_pid: number("ppid"), ..Process::default() },
        )
    }

    /// Whether a name would differ between the ranks of a job.
    pub(crate) fn tells_ranks_apart(&self, template: &str) -> bool {
        let mut names = Vec::from(RANK_VARIABLES.map(|(rank, _)| rank));
        // Local ranks repeat on each host.
        let [local, all] =
            ["LOCAL_WORLD_SIZE", "WORLD_SIZE"].map(|name| self.surroundings.variable(name));
        names.extend(local.is_none_or(|local| Some(local) == all).then_some("LOCAL_RANK"));
        self.differs_with(
            template,
            &names,
            self.rank.map(|rank| Rank { number: !rank.number, ..rank }),
        )
    }

    pub(crate) fn tells_hosts_apart(&self, template: &str) -> bool {
        let mut other = self.surroundings.clone();
        other.system.entry("hostname").or_default().insert(0, 'x');
        self.in_name(template) != Placeholders { surroundings: &other, ..*self }.in_name(template)
    }

    /// Whether a name would change if `variables` had other values and the rank were `rank`.
    pub(crate) fn differs_with(
        &self,
        template: &str,
        variables: &[&str],
        rank: Option<Rank>,
    ) -> bool {
        let mut other = self.surroundings.clone();
        other.variables.extend(variables.iter().map(|name| (name.to_string(), "other".into())));
        let other = Placeholders { surroundings: &other, rank };
        let name = self.in_name(template);
        name.contains("%pid%") || name != other.in_name(template)
    }

    fn in_part(&self, template: &str) -> String {
        let mut rest = template;
        let mut part = String::new();
        while let Some(next) = rest.chars().next() {
            rest = match self.leading_placeholder(rest) {
                // A missing argument takes its separator with it.
                Some((None, after)) => after.trim_start_matches(['-', '_']),
                Some((Some(value), after)) => {
                    part += &value;
                    after
                }
                None => {
                    part.push(next);
                    &rest[next.len_utf8()..]
                }
            };
        }
        if part != template && part.trim_matches('.').is_empty() {
            part.replace('.', "_")
        } else {
            part
        }
    }

    /// The value of the placeholder that `text` begins with, and the text after it.
    fn leading_placeholder<'t>(&self, text: &'t str) -> Option<(Option<String>, &'t str)> {
        let between = |(open, close): (&str, &str)| text.strip_prefix(open)?.split_once(close);
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if let Some((name, after)) =
            VARIABLE_FORMS.into_iter().filter_map(between).find(|(name, _)| is_name(name))
        {
            let value = self.surroundings.variable(name).unwrap_or_default();
            return Some((Some(sanitize(value.trim_start_matches([' ', '\t', '/']))), after));
        }
        let long = [("%", "%"), ("{", "}")].into_iter().filter_map(between);
        let short =
            SHORT_FORMS.into_iter().filter_map(|(form, key)| Some((key, text.strip_prefix(form)?)));
        long.chain(short).find_map(|(key, after)| Some((self.value(key)?, after)))
    }

    /// `None` if `key` is not a placeholder, and `Some(None)` if it names an argument that the command lacks.
    fn value(&self, key: &str) -> Option<Option<String>> {
        let Surroundings { command, system, .. } = self.surroundings;
        let word = |word: &String| {
            word.replace('/', "_").trim_start_matches('.').trim_start_matches('_').to_owned()
        };
        let words = |skip| command.iter().skip(skip).map(word).collect::<Vec<_>>().join("_");
        let tag = || command.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let value = match (key, self.rank) {
            ("rank" | "nid", Some(rank)) => rank.number.to_string(),
            ("size", Some(rank)) => rank.size().unwrap_or(1).to_string(),
            ("pid" | "ppid" | "nid" | "rank" | "size", _) => return Some(Some(format!("%{key}%"))),
            ("job", _) => self.surroundings.variable("SLURM_JOB_ID").unwrap_or("0".into()),
            ("tag", _) => tag().to_owned(),
            ("argv", _) => words(0),
            ("args", _) => words(1),
            ("argt", _) => tag().to_owned() + &words(1),
            _ => match key.strip_prefix("arg").and_then(|number| number.parse::<usize>().ok()) {
                Some(number) => {
                    return Some(command.get(number).map(|given| sanitize(&word(given))));
                }
                None => system.get(key)?.trim_start_matches('/').to_owned(),
            },
        };
        Some(Some(sanitize(&value)))
    }
}

fn sanitize(value: &str) -> String {
    let value = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
    value.replace(|c: char| c.is_control() || c.is_whitespace() || "/%".contains(c), "_")
}

pub fn differs_by_process(name: &str) -> bool {
    BY_PROCESS.iter().any(|placeholder| name.contains(placeholder))
}

pub fn for_process(name: &str, process: &Process) -> String {
    let pid = u64::from(process.pid);
    let rank = process.rank();
    let number = rank.map(|rank| rank.number);
    let values = [
        pid,
        process.parent_pid.into(),
        number.unwrap_or(pid),
        number.unwrap_or(0),
        rank.and_then(Rank::size).unwrap_or(1),
    ];
    (BY_PROCESS.iter().zip(values))
        .fold(name.to_owned(), |name, (key, value)| name.replace(key, &value.to_string()))
}
