//! Replacing and deleting only the files that gputrace made.
//!
//! A file is ours if it has the name and the look of an output, and also the checksum that was noted when it was
//! written. A capture's manifest notes those of the outputs beside it. A report that goes anywhere else notes its own
//! in a ledger in that folder. Any other file is the user's, and is at most moved aside.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use capture::{Capture, FileSeal, Manifest};
use export::{Destination, FinishedFile, could_be_an_output};

use crate::failure::{Failure, Result};
use crate::{captures, display};

/// A file that has been written, and what it holds.
pub struct Published {
    pub path: PathBuf,
    seal: FileSeal,
}

pub fn paths(published: &[Published]) -> Vec<PathBuf> {
    published.iter().map(|file| file.path.clone()).collect()
}

/// Gives finished files their names in `directory`.
pub fn publish(
    directory: &Path,
    files: impl IntoIterator<Item = FinishedFile>,
) -> Result<Vec<Published>> {
    let noted = LazyCell::new(|| noted_seals(directory));
    let mut published = Vec::new();
    for file in files {
        let path = file.path();
        let seal = file.seal().map_err(Failure::tool)?;
        let is_noted = |present: FileSeal| {
            noted.contains(&(path.to_owned(), present.bytes, present.crc32))
                && could_be_an_output(path)
        };
        // Nothing is lost in replacing a file with one that holds the same.
        let can_be_replaced = || {
            !path.is_symlink() && FileSeal::of_file(path).is_ok_and(|it| it == seal || is_noted(it))
        };
        if path.symlink_metadata().is_ok() && !can_be_replaced() {
            move_aside(path).map_err(|error| {
                Failure::tool(format!("cannot move {} aside: {error}", path.display()))
            })?;
        }
        published.push(Published { path: file.publish().map_err(Failure::tool)?, seal });
    }
    Ok(published)
}

/// Keeps a file, a folder or a link under the first free name of the form `NAME.1.bak`.
pub fn move_aside(path: &Path) -> io::Result<()> {
    let mut names = (1..).map(|number| path.with_added_extension(format!("{number}.bak")));
    let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::rename(path, &aside)?;
    display::note(&format!(
        "{} may hold something of yours, so it was kept as {}",
        display::path(path),
        display::path(&aside)
    ));
    Ok(())
}

/// Adds files to the capture's list of what the next run in its folder is to remove.
pub fn note_in_capture(
    capture: &mut Capture,
    directory: &Path,
    files: &[Published],
) -> capture::Result<()> {
    if files.is_empty() { Ok(()) } else { capture.add_outputs(relative_to(directory, files)) }
}

/// Adds files to the folder's ledger. If this fails, a later report only keeps these files as `.bak`, so the failure is
/// not worth a message.
pub fn note_in_ledger(directory: &Path, files: &[Published]) {
    if files.is_empty() {
        return;
    }
    // Several reports may write to one folder at once.
    let _lock = File::open(directory).inspect(|folder| drop(folder.lock()));
    let ledger = read_ledger(directory);
    let path = directory.join(capture::OUTPUT_LIST_FILE);
    let is_the_users = ledger.is_none() && path.symlink_metadata().is_ok();
    if is_the_users && move_aside(&path).is_err() {
        return;
    }
    let mut ledger = ledger.unwrap_or_default();
    ledger.retain(|file, _| directory.join(file).exists());
    ledger.extend(relative_to(directory, files));
    let destination =
        Destination { root: directory.to_owned(), folder: directory.to_owned(), prefix: None };
    if let Ok(content) = serde_json::to_vec(&ledger) {
        let _ =
            destination.write(capture::OUTPUT_LIST_FILE, &content).and_then(FinishedFile::publish);
    }
}

/// Removes the outputs that a manifest lists, so that none can pass for the next run's. One that was edited stays.
pub fn remove_outputs(directory: &Path, manifest: &Manifest) {
    for output in manifest.outputs.iter().filter(|output| stays_inside(output)) {
        let path = directory.join(output);
        if export::link_out_of(directory, &path).is_some() || !could_be_an_output(&path) {
            continue;
        }
        let _ = match manifest.output_seals.get(output) {
            Some(&seal) if FileSeal::of_file(&path).ok() == Some(seal) => fs::remove_file(&path),
            Some(_) => continue,
            // An earlier release made this file, and noted nothing that would show whether it has been edited.
            None => move_aside(&path),
        };
        // Only folders that are now empty go.
        for folder in output.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            let _ = fs::remove_dir(directory.join(folder));
        }
    }
}

/// Whether a path from a manifest, which may come from anywhere, stays in its folder.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// The path, the size and the checksum of each output that has been noted in a folder.
fn noted_seals(directory: &Path) -> BTreeSet<(PathBuf, u64, u32)> {
    let paths = captures::entries(directory).into_iter().flatten();
    let captures =
        paths.filter(|path| captures::is_capture(path)).flat_map(|path| Capture::open(&path));
    let noted = captures
        .flat_map(|capture| capture.manifest.output_seals)
        .chain(read_ledger(directory).unwrap_or_default());
    noted.map(|(file, seal)| (directory.join(file), seal.bytes, seal.crc32)).collect()
}

fn read_ledger(directory: &Path) -> Option<BTreeMap<PathBuf, FileSeal>> {
    serde_json::from_slice(&capture::read_regular(&directory.join(capture::OUTPUT_LIST_FILE)).ok()?)
        .ok()
}

fn relative_to(directory: &Path, files: &[Published]) -> Vec<(PathBuf, FileSeal)> {
    let relative =
        |file: &Published| Some((file.path.strip_prefix(directory).ok()?.to_owned(), file.seal));
    files.iter().filter_map(relative).collect()
}
