//! The places where a copy of libcupti may be, in the order of preference.
//!
//! Every 13.x has the same soname, and PyTorch links against its own wheel's copy, so loading
//! another one first can break `import torch`. The program's own copy therefore comes first.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use backend::python_sites::{prefix_of, program_sites, sites_under};

/// The sonames of the supported releases, newest first.
pub const SONAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];

/// Tells the injector where gputrace is installed, since a wheel's extras put CUPTI there.
pub const PREFIX_VARIABLE: &str = "GPUTRACE_PREFIX";

/// Every copy that exists. `program` is the one whose Python environment to look in, if it is not this process.
pub fn copies(program: Option<&Path>) -> Vec<PathBuf> {
    let mapped = mapped_files();
    let is_cupti = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcupti.so"))
    };
    let mut copies: Vec<_> = mapped.iter().filter(is_cupti).cloned().collect();
    // Triton maps a private copy, which should not win over the one that the program links.
    copies.sort_by_key(|path| path.components().any(|part| part.as_os_str() == "triton"));
    let sites = program_sites(program, &mapped).into_iter().chain(own_sites());
    let folders = sites.flat_map(wheel_folders).chain(toolkit_folders()).chain(loader_folders());
    for copy in folders.flat_map(|folder| copies_in(&folder)) {
        if !copies.contains(&copy) {
            copies.push(copy);
        }
    }
    copies
}

pub fn copies_in(folder: &Path) -> Vec<PathBuf> {
    SONAMES.iter().map(|soname| folder.join(soname)).filter(|path| path.exists()).collect()
}

/// The folders in `LD_LIBRARY_PATH`. Asking the loader itself would give whichever copy is loaded already, even
/// one that was rejected.
fn loader_folders() -> Vec<PathBuf> {
    let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&folders).filter_map(|folder| std::path::absolute(folder).ok()).collect()
}

fn mapped_files() -> Vec<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mut files: Vec<_> =
        maps.lines().filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..]))).collect();
    files.dedup();
    files
}

/// Where NVIDIA's wheels put CUPTI.
fn wheel_folders(site: PathBuf) -> [PathBuf; 2] {
    [site.join("nvidia/cu13/lib"), site.join("nvidia/cuda_cupti/lib")]
}

/// The folders of packages in gputrace's own environment. The prefix is one of them, since `pip install --target`
/// puts packages there.
fn own_sites() -> Vec<PathBuf> {
    own_prefix().map(|prefix| [sites_under(&prefix), vec![prefix]].concat()).unwrap_or_default()
}

/// Where gputrace is installed. Links to the binary are followed, since pipx puts one on the PATH.
pub fn own_prefix() -> Option<PathBuf> {
    env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(|| prefix_of(&env::current_exe().ok()?))
}

fn toolkit_folders() -> Vec<PathBuf> {
    let roots = (["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(env::var_os)
        .map(PathBuf::from))
    .chain(prefix_of(Path::new("nvcc")))
    .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    roots
        .flat_map(|root| ["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| root.join(folder)))
        .collect()
}
