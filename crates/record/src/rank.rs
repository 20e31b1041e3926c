//! A process's place in a parallel job.

use serde::{Deserialize, Serialize};

/// Slurm's job, step and array task.
pub const JOB_VARIABLES: [&str; 3] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_ARRAY_TASK_ID"];

/// How many of Open MPI's ranks are on this host, and how many there are.
const MPI_SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"];

/// The variables for a rank and for the number of ranks. Inner launchers come first, since what
/// `mpirun` starts inside a Slurm job inherits one Slurm rank for all.
pub const RANK_VARIABLES: [[&str; 2]; 9] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["MPI_RANKID", "MPI_NRANKS"],
    ["MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    ["MPI_RANK", "MPI_SIZE"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
    ["PBS_NODENUM", "PBS_O_TASKNUM"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    pub number: u64,
    pub of: u64,
}

impl Rank {
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        // A batch script or an allocation's shell is given rank 0, though it is no task.
        let is_outside_steps = variable(JOB_VARIABLES[0]).is_some() && step(&variable).is_none();
        let mut pairs = RANK_VARIABLES
            .into_iter()
            .filter(|[rank, _]| !(is_outside_steps && rank.starts_with("SLURM")));
        pairs.find_map(|names| Self::read(names, &variable))
    }

    pub fn read(names: [&str; 2], variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let [number, of] = names.map(|name| variable(name)?.trim().parse().ok());
        Some(Self { number: number?, of: of? })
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
    /// Of a job array.
    pub task: Option<u64>,
    pub step: Option<u64>,
    pub rank: Option<Rank>,
}

impl Position {
    /// All that [`Self::detect`] reads.
    pub fn variables() -> impl Iterator<Item = &'static str> {
        let ranks = RANK_VARIABLES.into_iter().flatten();
        JOB_VARIABLES.into_iter().chain(ranks).chain([MPI_SIZE_VARIABLES[0]])
    }

    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let [job, _, task] = JOB_VARIABLES.map(|name| variable(name)?.parse().ok());
        // Open MPI reaches other hosts through a step of its own, which the first host's ranks are not in.
        let [here, all] = MPI_SIZE_VARIABLES.map(&variable);
        let step = step(&variable).filter(|_| here.is_none() || here == all);
        Self { job, task, step, rank: Rank::detect(variable) }
    }

    /// What the ranks that run together share.
    pub fn team(self) -> Self {
        Self { rank: None, ..self }
    }

    /// Such as `step 2 rank 5`. Empty outside a parallel job.
    pub fn label(&self) -> String {
        let parts =
            [("task", self.task), ("step", self.step), ("rank", self.rank.map(|rank| rank.number))];
        let parts =
            parts.into_iter().filter_map(|(name, number)| Some(format!("{name} {}", number?)));
        parts.collect::<Vec<_>>().join(" ")
    }
}
