//! Finding and loading libcupti.
//!
//! Every 13.x has the same soname, and PyTorch links against its own wheel's copy, so loading
//! another one first can break `import torch`. The program's own copy therefore comes first.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

use crate::api::Cupti;
use crate::driver::Driver;
use crate::{Error, Result};

/// Newest first.
const MAJOR_VERSIONS: [u32; 2] = [13, 12];

/// Unloading CUPTI 13.0 crashes the process.
const FOR_GOOD: i32 = RTLD_LAZY | RTLD_LOCAL | libc::RTLD_NODELETE;

/// Tells the injector where gputrace is installed, since a wheel's extras put CUPTI there.
pub const PREFIX_VARIABLE: &str = "GPUTRACE_PREFIX";

/// Where to look for CUPTI.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The library, or a folder that holds it. Nothing else is tried.
    pub explicit: Option<PathBuf>,
    /// The program whose Python environment to look in, if it is not this process.
    pub program: Option<PathBuf>,
}

pub struct Loaded {
    pub api: Cupti,
    pub path: PathBuf,
}

/// Loads CUPTI once. Later calls get the same result, whatever their `search`.
pub fn load(search: &Search) -> Result<&'static Loaded> {
    static LOADED: OnceLock<Result<Loaded>> = OnceLock::new();
    LOADED.get_or_init(|| find(search)).as_ref().map_err(Error::clone)
}

/// As [`load`], with the two libraries that CUPTI needs for counters. It asks the loader for them by
/// bare name, which would find none, or those of another release, unless its own are already loaded.
pub fn load_for_counters(search: &Search) -> Result<&'static Cupti> {
    let loaded = load(search)?;
    for name in ["libnvperf_host.so", "libnvperf_target.so"] {
        // SAFETY: their initialisers have no preconditions.
        let _ = unsafe { Library::open(Some(&loaded.path.with_file_name(name)), FOR_GOOD) };
    }
    Ok(&loaded.api)
}

fn find(search: &Search) -> Result<Loaded> {
    // A CUPTI of a newer major version than the driver loads, and then refuses to work.
    let newest = Driver::get().and_then(Driver::version).map_or(u32::MAX, |(major, _)| major);
    let sonames = MAJOR_VERSIONS.map(|major| format!("libcupti.so.{major}"));
    let libraries_in = |folder: &Path| -> Vec<_> {
        sonames.iter().map(|soname| folder.join(soname)).filter(|path| path.exists()).collect()
    };

    if let Some(path) = &search.explicit {
        let library = libraries_in(path).into_iter().next().unwrap_or_else(|| path.clone());
        return open(&library, newest)
            .map_err(|why| Error::UnusableCupti { path: path.clone(), why });
    }
    let mapped = mapped_files();
    let is_cupti = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcupti.so"))
    };
    let mut candidates: Vec<_> = mapped.iter().filter(is_cupti).cloned().collect();
    // Triton maps a private copy, which should not win over the one that the program links.
    candidates.sort_by_key(|path| path.components().any(|part| part.as_os_str() == "triton"));
    let sites = program_sites(search, &mapped).into_iter().chain(own_sites());
    let folders = sites.flat_map(wheel_folders).chain(toolkit_folders());
    candidates.extend(folders.flat_map(|folder| libraries_in(&folder)));
    candidates.extend(sonames.iter().map(PathBuf::from));

    let mut rejected = Vec::new();
    for path in candidates {
        match open(&path, newest) {
            Ok(loaded) => return Ok(loaded),
            Err(why) if path.exists() => rejected.push(format!("{}: {why}", path.display())),
            Err(_) => {}
        }
    }
    rejected.dedup();
    Err(Error::NoCupti { rejected })
}

fn open(path: &Path, newest_major: u32) -> std::result::Result<Loaded, String> {
    // Loading a copy claims its soname for good, so one that is plainly too new is left alone.
    let named_major = path.extension().and_then(|ending| ending.to_str()?.parse::<u32>().ok());
    let too_new =
        |major| format!("it is for CUDA {major}, and the driver supports CUDA {newest_major}");
    if let Some(major) =
        named_major.filter(|major| MAJOR_VERSIONS.contains(major) && *major > newest_major)
    {
        return Err(too_new(major));
    }
    // SAFETY: CUPTI's initialisers have no preconditions.
    let library = unsafe { Library::open(Some(path), FOR_GOOD) };
    let library =
        library.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())?;
    let api = Cupti::bind(library)
        .map_err(|name| format!("it lacks {name}, so it is not CUPTI 12.8 or later"))?;
    match api.version().map_err(|error| error.to_string())? {
        (major, _) if major > newest_major => Err(too_new(major)),
        (12, 8..) | (13, _) => Ok(Loaded { api, path: path.to_owned() }),
        _ => Err("gputrace supports CUPTI 12.8 to 13.x".into()),
    }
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

/// The folders of packages, in each Python environment that the program may be using.
fn program_sites(search: &Search, mapped: &[PathBuf]) -> Vec<PathBuf> {
    let is_site =
        |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let mut sites: Vec<_> = mapped
        .iter()
        .filter_map(|file| file.ancestors().find(is_site))
        .map(Path::to_owned)
        .collect();
    sites.dedup();
    sites.extend(env::var_os("PYTHONPATH").iter().flat_map(env::split_paths));

    // The first argument, since /proc/self/exe leads out of a virtual environment.
    let program = search.program.clone().or_else(|| env::args_os().next().map(PathBuf::from));
    let prefixes = (program.and_then(|program| prefix_of(&program)).into_iter())
        .chain(
            ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from),
        )
        .chain(prefix_of(Path::new("python3")))
        .chain(env::home_dir().map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")]);
    sites.extend(prefixes.flat_map(|prefix| sites_under(&prefix)));
    sites
}

/// Those of gputrace's own environment. `pip install --target` puts packages in the prefix itself.
fn own_sites() -> Vec<PathBuf> {
    own_prefix().map(|prefix| [sites_under(&prefix), vec![prefix]].concat()).unwrap_or_default()
}

/// Links to the binary are followed, since pipx puts one on the PATH.
pub fn own_prefix() -> Option<PathBuf> {
    env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(|| prefix_of(&env::current_exe().ok()?))
}

fn sites_under(prefix: &Path) -> Vec<PathBuf> {
    let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
    let pattern = format!("{prefix}/lib*/python3*/*-packages");
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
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

/// The folder above the `bin` that holds a program.
fn prefix_of(program: &Path) -> Option<PathBuf> {
    let path = if program.components().count() > 1 {
        std::path::absolute(program).ok()?
    } else {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())?
    };
    Some(path.parent()?.parent()?.to_owned())
}
