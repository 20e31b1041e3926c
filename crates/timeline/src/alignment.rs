//! Lining up the same kernel execution across several runs of a program.
//!
//! Two executions are the same if their processes have the same role, and they are the same occurrence of the same
//! kernel in the same shape on the same GPU.

use std::path::Path;

use filter::KernelNames;
use foldhash::HashMap;
use model::Kernel;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::error::Error;
use crate::event::Event;
use crate::sorter::{Sortable, Sorter};

/// One process's launches of one kernel in one shape on one GPU.
pub struct Series {
    /// The process's role, numbered from 1. The nth process to run a command with a rank has the same role in every run.
    pub role: u32,
    pub names: KernelNames,
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlignedRow {
    /// An index into the list of series.
    pub series: u32,
    pub occurrence: u64,
    /// The runs that have the execution, in order. The next three fields are from the first run that has them.
    pub runs: Vec<u32>,
    pub dispatch: u64,
    pub agent: u32,
    pub duration: Option<u64>,
    /// Values by the caller's number for a column, in the order of the runs.
    pub cells: Vec<(u32, f64)>,
}

/// A row, with the key by which it is being sorted.
#[derive(Serialize, Deserialize)]
struct Keyed((u32, u64), AlignedRow);

impl Sortable for Keyed {
    type Key = (u32, u64);

    fn key(&self) -> Self::Key {
        self.0
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(&self.1.runs[..]) + size_of_val(&self.1.cells[..])
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Role {
    command: Vec<String>,
    /// The variables that give a rank.
    environment: Vec<(String, String)>,
    /// How many processes with this command and these variables came before this one.
    predecessors: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct SeriesKey {
    role: u32,
    mangled_name: String,
    device_ordinal: u32,
    grid: [u64; 3],
    workgroup: [u32; 3],
}

pub struct Alignment {
    role_numbers: HashMap<Role, u32>,
    /// The run that is being added, and the role of each of its processes.
    run: u32,
    role_of_process: Vec<u32>,
    series: Vec<Series>,
    series_index: HashMap<SeriesKey, u32>,
    /// Each run's part of each row, by series and occurrence.
    pieces: Sorter<Keyed>,
    /// The whole rows, by their first run and their dispatch number in it.
    rows: Sorter<Keyed>,
}

impl Alignment {
    pub fn new(spill_folder: &Path) -> Self {
        Self {
            role_numbers: HashMap::default(),
            run: 0,
            role_of_process: Vec::new(),
            series: Vec::new(),
            series_index: HashMap::default(),
            pieces: Sorter::new(spill_folder),
            rows: Sorter::new(spill_folder),
        }
    }

    pub fn begin_run(&mut self, run: usize, catalog: &Catalog) {
        self.run = run as u32;
        self.role_of_process.clear();
        let mut seen: HashMap<Role, usize> = HashMap::default();
        for info in &catalog.processes {
            // A spawned worker's arguments hold descriptor numbers, which differ from run to run.
            let without_digits = |word: &String| word.replace(|c: char| c.is_ascii_digit(), "");
            let command = info.process.command.iter().map(without_digits).collect();
            let mut role =
                Role { command, environment: info.process.environment.clone(), predecessors: 0 };
            let alike = seen.entry(role.clone()).or_default();
            role.predecessors = *alike;
            *alike += 1;
            let next_number = self.role_numbers.len() as u32 + 1;
            self.role_of_process.push(*self.role_numbers.entry(role).or_insert(next_number));
        }
    }

    pub fn add(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        kernel: &Kernel,
        cells: Vec<(u32, f64)>,
    ) {
        let role = self.role_of_process[event.process as usize];
        let names = &catalog.kernel(kernel).names;
        let Kernel { grid, workgroup, .. } = *kernel;
        let mangled_name = names.mangled.clone();
        let key = SeriesKey {
            role,
            mangled_name,
            device_ordinal: event.device_ordinal(),
            grid,
            workgroup,
        };
        let series = *self.series_index.entry(key).or_insert_with(|| {
            self.series.push(Series { role, names: names.clone(), grid, workgroup });
            self.series.len() as u32 - 1
        });
        let piece = AlignedRow {
            series,
            occurrence: event.occurrence(),
            runs: vec![self.run],
            dispatch: event.dispatch,
            agent: kernel.placement.device,
            duration: event.duration(),
            cells,
        };
        self.pieces.push(Keyed((series, piece.occurrence), piece));
    }

    /// Visits a row for each execution: the first run's in launch order, and then those that only later runs had.
    pub fn finish<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(&Series, &AlignedRow) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(Keyed(execution, mut row)) = self.pieces.pop()? {
            while let Some(Keyed(_, piece)) = self.pieces.pop_if(|next| next == execution)? {
                row.runs.extend(piece.runs);
                row.cells.extend(piece.cells);
                row.duration = row.duration.or(piece.duration);
            }
            self.rows.push(Keyed((row.runs[0], row.dispatch), row));
        }
        while let Some(Keyed(_, row)) = self.rows.pop()? {
            visit(&self.series[row.series as usize], &row)?;
        }
        Ok(())
    }
}
