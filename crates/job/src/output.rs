//! What to make from a run. It is stored in the capture, so that `report` can make the same again.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use filter::NameStyle;
use model::GroupBy;
use serde::{Deserialize, Serialize};

use crate::value::{Parsed, Shape, Value, one_of, only_word, split_list};
use crate::{Options, Placeholders, Remarks, Result, TimeUnit};

/// `subfolder` and `prefix` may still hold the placeholders that differ by process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// The folders that lie between the output folder and the run's own.
    pub subfolder: Option<String>,
    /// The prefix goes before each file's name, and may hold folders.
    pub prefix: Option<String>,
    pub formats: BTreeSet<Format>,
    pub names: NameStyle,
    pub kernel_rename: bool,
    pub agent_index: AgentIndex,
    pub group_by_queue: bool,
    pub minimum_kib: u64,
    /// The name of the run's partition in Parquet's tables.
    pub run_name: Option<String>,
    /// Write `config.json`.
    pub config: bool,
    /// Write the statistics files.
    pub stats: bool,
    /// Print our own summary. With `stats` it has every table, and otherwise it fits one screen.
    pub summary: bool,
    pub presentation: Presentation,
    pub group_by: GroupBy,
    /// The name of the ranges that mark the steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_range: Option<String>,
    pub tables: SummaryTables,
    /// Print the calls that issued GPU work.
    pub calls: bool,
    /// Print how each counter was worked out.
    pub explain: bool,
}

/// Summaries in rocprofv3's layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SummaryTables {
    pub overall: bool,
    pub per_domain: bool,
    pub groups: Vec<String>,
    /// `stdout`, `stderr` or the stem of a file.
    pub target: Option<String>,
    pub unit: Option<TimeUnit>,
}

impl SummaryTables {
    pub fn any(&self) -> bool {
        self.overall || self.per_domain || !self.groups.is_empty()
    }

    pub fn file(&self) -> Option<String> {
        let stem = self.target.as_deref().filter(|name| !["stdout", "stderr"].contains(name))?;
        self.any().then(|| format!("{stem}.txt"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Json,
    Pftrace,
    Rocpd,
    Html,
    Parquet,
    Pprof,
    Folded,
    Kineto,
    Otf2,
    RocpdStrict,
}

impl Format {
    const ALL: [Self; 11] = [
        Self::Csv,
        Self::Json,
        Self::Pftrace,
        Self::Rocpd,
        Self::Html,
        Self::Parquet,
        Self::Pprof,
        Self::Folded,
        Self::Kineto,
        Self::Otf2,
        Self::RocpdStrict,
    ];

    /// The format's name, as `-f` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Pftrace => "pftrace",
            Self::Rocpd => "rocpd",
            Self::Html => "html",
            Self::Parquet => "parquet",
            Self::Pprof => "pprof",
            Self::Folded => "folded",
            Self::Kineto => "kineto",
            Self::Otf2 => "otf2",
            Self::RocpdStrict => "rocpd-strict",
        }
    }

    fn names() -> String {
        Self::ALL.map(Self::name).join(", ")
    }
}

/// How tables are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presentation {
    #[default]
    Table,
    Markdown,
    Json,
    /// A page with two runs side by side. Only `diff` takes it.
    Html,
}

impl Presentation {
    pub(crate) const NAMED: [(&str, Self); 4] = [
        ("table", Self::Table),
        ("markdown", Self::Markdown),
        ("md", Self::Markdown),
        ("json", Self::Json),
    ];
}

impl Value for Presentation {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &Self::NAMED)
            .map_err(|why| format!("{why}. The formats of files are chosen with -f"))
    }
}

impl Value for GroupBy {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(words, &[("name", Self::Name), ("shape", Self::Shape), ("variant", Self::Variant)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentIndex {
    Absolute,
    Relative,
    TypeRelative,
}

impl Value for AgentIndex {
    fn from_words(words: &[String]) -> Parsed<Self> {
        one_of(
            words,
            &[
                ("absolute", Self::Absolute),
                ("relative", Self::Relative),
                ("type-relative", Self::TypeRelative),
            ],
        )
    }
}

impl Default for Output {
    fn default() -> Self {
        Self {
            subfolder: None,
            prefix: None,
            formats: [Format::Csv].into(),
            names: NameStyle::Demangled,
            kernel_rename: false,
            agent_index: AgentIndex::Relative,
            group_by_queue: false,
            minimum_kib: 0,
            run_name: None,
            config: false,
            stats: false,
            summary: false,
            presentation: Presentation::Table,
            group_by: GroupBy::Name,
            step_range: None,
            tables: SummaryTables::default(),
            calls: false,
            explain: false,
        }
    }
}

impl Output {
    /// Changes whatever `options` sets. Returns the output folder, if they give one.
    pub fn apply(
        &mut self,
        options: &Options,
        placeholders: &Placeholders,
        remarks: &mut Remarks,
    ) -> Result<Option<PathBuf>> {
        let mut directory = None;
        if let Some(template) = &options.output_directory {
            let (shared, own) = placeholders.in_folder(template)?;
            directory = Some(shared);
            self.subfolder = own;
        }
        if let Some(Prefix(template)) = &options.output_file {
            self.prefix = Some(placeholders.in_name(template)).filter(|prefix| !prefix.is_empty());
        }
        if let Some(Formats(formats)) = &options.output_format {
            self.formats = formats.clone();
        }
        let tables = &mut self.tables;
        for (setting, option) in [
            (&mut self.stats, options.stats),
            (
                &mut self.summary,
                options
                    .format
                    .map(|_| true)
                    .or(options.stats)
                    .or(options.step_range.as_ref().map(|_| true)),
            ),
            (&mut self.calls, options.calls),
            (&mut self.explain, options.explain),
            (&mut self.kernel_rename, options.kernel_rename.or(options.kokkos_trace)),
            (&mut self.group_by_queue, options.group_by_queue),
            (&mut self.config, options.output_config),
            (&mut tables.overall, options.summary),
            (&mut tables.per_domain, options.summary_per_domain),
        ] {
            *setting = option.unwrap_or(*setting);
        }
        if let Some(groups) = &options.summary_groups {
            tables.groups = groups.0.clone();
        }
        if let Some(Prefix(template)) = &options.summary_output_file {
            tables.target = Some(placeholders.for_launcher(&placeholders.in_name(template)));
        }
        tables.unit = options.summary_units.or(tables.unit);
        if !tables.any()
            && (options.summary_units.is_some() || options.summary_output_file.is_some())
        {
            remarks.warn(
                "-u and --summary-output-file have no effect without -S, -D or --summary-groups"
                    .into(),
            );
        }
        if let Some(Prefix(template)) = &options.run_name {
            self.run_name = Some(placeholders.in_name(template));
        }
        self.presentation = options.format.unwrap_or(self.presentation);
        self.group_by = options.group_by.unwrap_or(self.group_by);
        self.step_range = options.step_range.clone().or(self.step_range.take());
        self.agent_index = options.agent_index.unwrap_or(self.agent_index);
        self.minimum_kib = options.minimum_output_data.unwrap_or(self.minimum_kib);
        self.names = match (options.truncate_kernels, options.mangled_kernels, self.names) {
            (Some(true), ..) => NameStyle::Short,
            (_, Some(true), _) => NameStyle::Mangled,
            (Some(false), _, NameStyle::Short) | (_, Some(false), NameStyle::Mangled) => {
                NameStyle::Demangled
            }
            (.., unchanged) => unchanged,
        };
        Ok(directory)
    }

    /// Whether some format is a flame graph's, which is made of stacks.
    pub fn has_flame_graph(&self) -> bool {
        self.formats.contains(&Format::Pprof) || self.formats.contains(&Format::Folded)
    }

    pub fn needs_statistics(&self) -> bool {
        self.stats
            || self.summary
            || self.explain
            || self.tables.any()
            || self.formats.contains(&Format::Html)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix(pub String);

impl Value for Prefix {
    fn from_words(words: &[String]) -> Parsed<Self> {
        let prefix = only_word(words)?;
        let stays_inside = Path::new(prefix)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        match prefix {
            "" => Err("the name is empty".into()),
            _ if !stays_inside => {
                Err(format!("`{prefix}` leads out of the output folder; give the folder with -d"))
            }
            _ if prefix.ends_with('/') => Err(format!("`{prefix}` is a folder; give it with -d")),
            _ => Ok(Self(prefix.to_owned())),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Formats(pub(crate) BTreeSet<Format>);

impl Value for Formats {
    const SHAPE: Shape = Shape::Words;

    fn from_words(words: &[String]) -> Parsed<Self> {
        let mut formats = Self::default();
        let names = Vec::from_iter(split_list(words).map(str::to_ascii_lowercase));
        for name in &names {
            if let Some(format) = Format::ALL.into_iter().find(|format| format.name() == name) {
                formats.0.insert(format);
                continue;
            }
            match name.as_str() {
                "perfetto" => drop(formats.0.insert(Format::Pftrace)),
                "none" if names.len() == 1 => {}
                "none" => return Err("`none` cannot go with other formats".into()),
                _ => {
                    return Err(format!(
                        "`{name}` is not a format; use {} or none",
                        Format::names()
                    ));
                }
            }
        }
        if names.is_empty() { Err("it names no format".into()) } else { Ok(formats) }
    }
}
