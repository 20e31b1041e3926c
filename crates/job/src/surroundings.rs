//! What a job depends on besides its options.

use std::collections::BTreeMap;

use model::Rank;

use crate::options::Spec;
use crate::{Error, Options, Result};

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub variables: BTreeMap<String, String>,
    /// gputrace was started through a link that is named `rocprofv3`.
    pub as_rocprofv3: bool,
    /// The program and its arguments, with secrets redacted.
    pub command: Vec<String>,
    /// The placeholders that the operating system answers, such as `hostname`.
    pub system: BTreeMap<&'static str, String>,
}

impl Surroundings {
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).filter(|value| !value.is_empty()).cloned()
    }

    pub(crate) fn rank(&self, options: &Options) -> Result<Option<Rank>> {
        match (&options.mpi_world_rank_variable, &options.mpi_world_size_variable) {
            (None, None) => Ok(Rank::detect(|name| self.variable(name))),
            (Some(rank), size) => {
                let unset = || match size {
                    Some(size) => Error(format!("{rank} and {size} must both be set to numbers")),
                    None => Error(format!("{rank} must be set to a number")),
                };
                let found = Rank::read(rank, size.as_deref(), |name| self.variable(name));
                found.map(Some).ok_or_else(unset)
            }
            (None, Some(_)) => {
                Err(Error("--mpi-world-size-variable needs --mpi-world-rank-variable".into()))
            }
        }
    }

    /// Fills what `options` leave unset from rocprofv3's variables. Formats add up, as they do there.
    pub(crate) fn complete(&self, options: &Options) -> Result<Options> {
        let mut defaults = Options::default();
        for (key, variable, in_rocprofv3) in [
            ("output_directory", "ROCPROF_OUTPUT_PATH", None),
            ("output_file", "ROCPROF_OUTPUT_FILE_NAME", Some("%hostname%/%pid%")),
            (
                "output_format",
                "ROCPROF_OUTPUT_FORMAT",
                options.output_format.is_none().then_some("rocpd"),
            ),
            ("preload", "ROCPROF_PRELOAD", None),
            ("profile_mpi_ranks", "ROCPROF_MPI_RANKS", None),
        ] {
            let fallback = in_rocprofv3.filter(|_| self.as_rocprofv3).map(String::from);
            if let Some(value) = self.variable(variable).or(fallback) {
                let spec = Spec::find(key).expect("the keys above are options");
                (spec.set)(&mut defaults, &[vec![value]])
                    .map_err(|why| Error(format!("{variable}: {why}")))?;
            }
        }
        let mut options = options.over(&defaults, &mut crate::Remarks::default());
        if let Some((formats, more)) = options.output_format.as_mut().zip(defaults.output_format)
            && *formats != Default::default()
        {
            formats.0.extend(more.0);
        }
        Ok(options)
    }
}
