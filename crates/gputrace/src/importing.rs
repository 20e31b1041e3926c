//! Other tools' traces: `gputrace import`, and the temporary captures that `report`, `diff` and `check` make of them.

use std::fs;
use std::path::{Path, PathBuf};

use capture::Capture;
use import::{Format, Input};
use tempfile::TempDir;

use crate::display;
use crate::failure::{Failure, Result};
use crate::folder::{CAPTURE_NAME, OutputFolder};

/// The captures of the traces at one path. They lie in a temporary folder, which goes when this does.
pub struct Imported {
    pub path: PathBuf,
    pub inputs: Vec<Input>,
    pub folder: TempDir,
}

impl Imported {
    /// `None` if the path holds no trace of another tool. The temporary folder is made in `place`.
    pub fn new(path: &Path, place: &Path) -> Result<Option<Self>> {
        let inputs = import::find(path).map_err(Failure::bad_input)?;
        let Some(first) = inputs.first() else { return Ok(None) };
        display::say(&format!(
            "reading {} of {}",
            display::count(inputs.len(), "trace"),
            first.format.tool()
        ));
        let folder = tempfile::Builder::new()
            .prefix(".gputrace-import-")
            .tempdir_in(place)
            .map_err(Failure::tool)?;
        for (number, input) in (1..).zip(&inputs) {
            let unplaced = folder.path().join(CAPTURE_NAME);
            fs::create_dir(&unplaced).map_err(Failure::tool)?;
            let capture = import::import(input, &unplaced).map_err(Failure::bad_input)?;
            if inputs.len() == 1 {
                break;
            }
            let name = match capture.manifest.position.rank {
                Some(rank) => Some(format!("rank_{}", rank.number)),
                // rocprofv3 writes a trace for each process of a run. The other tools write one for each run.
                None => (![Format::Kineto, Format::Nsys].contains(&input.format))
                    .then(|| format!("process_{number}")),
            };
            let own_folder =
                name.map(|name| folder.path().join(name)).filter(|it| fs::create_dir(it).is_ok());
            let own_folder = own_folder.ok_or_else(|| {
                Failure::bad_input(format!(
                    "{} holds several traces that are not the ranks of one job. Give one, such as {}",
                    path.display(),
                    input.path.display()
                ))
            })?;
            fs::rename(unplaced, own_folder.join(CAPTURE_NAME)).map_err(Failure::tool)?;
        }
        Ok(Some(Self { path: path.to_owned(), inputs, folder }))
    }

    /// A folder in the working folder that does not exist yet, and is named after the trace.
    pub fn new_output_folder(&self) -> PathBuf {
        let name = self.path.file_name().unwrap_or("trace".as_ref()).to_string_lossy();
        let stem = format!("gputrace-{}", name.split('.').next().unwrap_or_default());
        let numbered = (2..).map(|number| PathBuf::from(format!("{stem}-{number}")));
        let mut candidates = [PathBuf::from(&stem)].into_iter().chain(numbered);
        candidates
            .find(|folder| folder.symlink_metadata().is_err())
            .expect("there is no last candidate")
    }

    /// rocprofv3's files have the same names as ours, so outputs must not go beside them.
    pub fn check_output_folder(&self, directory: &Path) -> Result<()> {
        // A path such as `new/..` can be resolved only once it exists. A failure is reported when outputs are written.
        if directory.components().any(|part| part == std::path::Component::ParentDir) {
            let _ = fs::create_dir_all(directory);
        }
        let Ok(directory) = directory.canonicalize() else { return Ok(()) };
        let is_among_outputs = |file: &Path| {
            let folder = crate::captures::holding_folder(file).canonicalize();
            export::is_named_like_an_output(file) && folder.is_ok_and(|folder| folder == directory)
        };
        let is_in_the_way = |input: &&Input| {
            is_among_outputs(&input.path)
                || input.path.canonicalize().is_ok_and(|target| is_among_outputs(&target))
        };
        self.inputs.iter().find(is_in_the_way).map_or(Ok(()), |input| {
            Err(Failure::bad_input(format!(
                "the outputs could replace {}, which is an input. Give another folder with -d",
                input.path.display()
            )))
        })
    }
}

/// `gputrace import`. Returns the exit status.
pub fn import_command(path: &Path, directory: Option<&Path>) -> Result<u8> {
    if let Some(directory) = directory {
        OutputFolder::check(directory)?;
    }
    // The captures are moved into the output folder, so they are made on its file system.
    let imported = Imported::new(path, directory.unwrap_or(Path::new(".")))?.ok_or_else(|| {
        let why = if path.exists() {
            "holds no trace of torch.profiler, nsys or rocprofv3"
        } else {
            "does not exist"
        };
        Failure::bad_input(format!("{} {why}", path.display()))
    })?;
    let directory = directory.map_or_else(|| imported.new_output_folder(), Path::to_owned);
    OutputFolder::check(&directory)?;
    imported.check_output_folder(&directory)?;
    let entries = |folder: &Path| crate::captures::entries(folder).map_err(Failure::tool);
    let is_of_a_run = |entry: &PathBuf| {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        Capture::exists(entry)
            || name == CAPTURE_NAME
            || crate::captures::is_folder_of_a_part(&name)
    };
    if let Some(earlier) = entries(&directory)?.into_iter().find(is_of_a_run) {
        return Err(Failure::bad_input(format!(
            "{} is there already. Give another folder with -d",
            earlier.display()
        )));
    }
    for entry in entries(imported.folder.path())? {
        fs::rename(&entry, directory.join(entry.file_name().unwrap_or_default()))
            .map_err(Failure::tool)?;
    }
    display::say(&format!(
        "imported it. `gputrace report {}` makes the outputs",
        display::path(&directory)
    ));
    Ok(0)
}
