//! A process's place in a parallel job.

use serde::{Deserialize, Serialize};

/// Slurm's job, step and array task.
pub const JOB_VARIABLES: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_ARRAY_TASK_ID"];

/// How many of Open MPI's ranks are on this host, and how many there are.
const MPI_SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"];

/// The variables for a rank and for the number of ranks. Inner launchers come first, since what
/// `mpirun` starts inside a Slurm job inherits one Slurm rank for all. PALS and PMIx give no number of ranks.
pub const RANK_VARIABLES: [(&str, Option<&str>); 12] = [
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("MPI_RANKID", Some("MPI_NRANKS")),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("PALS_RANKID", None),
    ("PMIX_RANK", None),
    ("MPI_LOCALRANKID", Some("MPI_LOCALNRANKS")),
    ("MPI_RANK", Some("MPI_SIZE")),
    ("SLURM_PROCID", Some("SLURM_NTASKS")),
    ("PBS_NODENUM", Some("PBS_O_TASKNUM")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub number: u64,
    /// The number of ranks, or 0 if the launcher does not say.
    pub of: u64,
}

impl Rank {
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        // A batch script or an allocation's shell is given rank 0, though it is no task.
        let is_outside_steps = variable(JOB_VARIABLES[0]).is_some() && step(&variable).is_none();
        let mut ranks = RANK_VARIABLES
            .into_iter()
            .filter(|(rank, _)| !(is_outside_steps && rank.starts_with("SLURM")))
            .filter_map(|(rank, size)| Self::read(rank, size, &variable));
        let innermost = ranks.next()?;
        if innermost.size().is_some() {
            return Some(innermost);
        }
        // `srun --mpi=pmix` sets both PMIx's rank, which has no size, and Slurm's, which has.
        ranks.find(|it| it.number == innermost.number && it.size().is_some()).or(Some(innermost))
    }

    /// `None` unless each variable that is named holds a number.
    pub fn read(
        rank: &str,
        size: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        let number_in = |name| variable(name)?.trim().parse().ok();
        Some(Self { number: number_in(rank)?, of: size.map_or(Some(0), number_in)? })
    }

    pub fn size(self) -> Option<u64> {
        (self.of != 0).then_some(self.of)
    }

    /// If the number of ranks is unknown, the rank is assumed to have peers, since any that exist would overwrite its files.
    pub fn may_have_peers(self) -> bool {
        self.of != 1
    }
}

fn step(variable: impl Fn(&str) -> Option<String>) -> Option<u64> {
    /// From here on, Slurm's numbers stand for the batch script, an interactive shell and the like.
    const SPECIAL_STEPS: u64 = 0xffff_fff0;
    variable(JOB_VARIABLES[1])?.parse().ok().filter(|&step| step < SPECIAL_STEPS)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    pub job: Option<u64>,
    /// The task's number within a job array.
    pub task: Option<u64>,
    pub step: Option<u64>,
    pub rank: Option<Rank>,
}

impl Position {
    /// The environment variables that [`Self::detect`] reads.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        let ranks =
            RANK_VARIABLES.into_iter().flat_map(|(rank, size)| [Some(rank), size]).flatten();
        JOB_VARIABLES.into_iter().chain(ranks).chain([MPI_SIZE_VARIABLES[0]])
    }

    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let [job, _, task] = JOB_VARIABLES.map(|name| variable(name)?.parse().ok());
        // Open MPI reaches other hosts through a step of its own, which the first host's ranks are not in.
        let [here, all] = MPI_SIZE_VARIABLES.map(&variable);
        let step = step(&variable).filter(|_| here.is_none() || here == all);
        Self { job, task, step, rank: Rank::detect(variable) }
    }

    /// As [`Self::detect`], from a list of names and values.
    pub fn in_environment(environment: &[(String, String)]) -> Self {
        let find = |name: &str| environment.iter().find(|variable| variable.0 == name);
        Self::detect(|name| find(name).map(|variable| variable.1.clone()))
    }

    /// The position without its rank, which is the same for all the ranks that run together.
    pub fn team(self) -> Self {
        Self { rank: None, ..self }
    }

    /// The position in words, such as `step 2 rank 5`. It is empty outside a parallel job.
    pub fn label(&self) -> String {
        let parts =
            [("task", self.task), ("step", self.step), ("rank", self.rank.map(|rank| rank.number))];
        let parts =
            parts.into_iter().filter_map(|(name, number)| Some(format!("{name} {}", number?)));
        parts.collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_any_that_agrees_the_size() {
        let step = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=2";
        for (variables, expected) in [
            ("PALS_RANKID=5".into(), Some((5, None))),
            ("PALS_RANKID=5 PMI_RANK=5 PMI_SIZE=8".into(), Some((5, Some(8)))),
            (format!("{step} PMIX_RANK=1"), Some((1, Some(2)))),
            (format!("{step} PMIX_RANK=6"), Some((6, None))),
            (format!("{step} FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4"), Some((3, Some(4)))),
            // The name is too common to mean a rank by itself.
            ("RANK=3".into(), None),
        ] {
            let rank = Rank::detect(|name| {
                let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
                pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
            });
            assert_eq!(rank.map(|rank| (rank.number, rank.size())), expected, "{variables}");
        }
    }
}
