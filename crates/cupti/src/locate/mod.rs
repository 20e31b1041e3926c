//! Choosing a copy of libcupti, and loading it.

mod abilities;
mod places;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use abilities::Abilities;
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
pub use places::{PREFIX_VARIABLE, own_prefix};

use crate::api::Cupti;
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::version::Version;

/// Unloading CUPTI 13.0 crashes the process.
const NEVER_UNLOAD: i32 = RTLD_LAZY | RTLD_LOCAL | libc::RTLD_NODELETE;

/// Where to look for CUPTI.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The library, or a folder that holds it. Nothing else is tried.
    pub explicit: Option<PathBuf>,
    /// The program whose Python environment to look in, if it is not this process.
    pub program: Option<PathBuf>,
    /// Prefer a copy that gives counters with this driver, even to the program's own.
    pub for_counters: bool,
}

pub struct Loaded {
    pub api: Cupti,
    pub version: Version,
    pub path: PathBuf,
    abilities: Abilities,
}

/// Loads CUPTI once. Later calls get the same result, whatever their `search`.
pub fn load(search: &Search) -> Result<&'static Loaded> {
    static LOADED: OnceLock<Result<Loaded>> = OnceLock::new();
    LOADED.get_or_init(|| find(search)).as_ref().map_err(Error::clone)
}

/// A CUPTI that can say which counters a chip has, though perhaps not measure them with this driver.
pub fn load_for_planning(search: &Search) -> Result<&'static Cupti> {
    load_profiler(search, None)
}

/// A CUPTI that can measure counters with this driver, or an error that names one.
pub fn load_for_counters(search: &Search) -> Result<&'static Cupti> {
    load_profiler(search, driver_version())
}

/// The copy that counters would be collected with. Nothing is loaded.
pub fn path_for_counters(search: &Search) -> Option<PathBuf> {
    let driver = driver_version();
    candidates(search).into_iter().find(|path| gives_counters(path, driver))
}

fn load_profiler(search: &Search, driver: Option<Version>) -> Result<&'static Cupti> {
    let loaded = load(&Search { for_counters: true, ..search.clone() })?;
    if let Some(why) = loaded.abilities.why_no_counters(driver) {
        let cure = counter_advice(search);
        return Err(Error::NoCounters {
            version: loaded.version,
            path: loaded.path.clone(),
            why,
            cure,
        });
    }
    // CUPTI asks the loader for these by bare name, which would find none, or those of another release.
    for name in ["libnvperf_host.so", "libnvperf_target.so"] {
        // SAFETY: their initialisers have no preconditions.
        let _ = unsafe { Library::open(Some(&loaded.path.with_file_name(name)), NEVER_UNLOAD) };
    }
    Ok(&loaded.api)
}

/// Names a copy that does give counters, or says how to get one.
pub fn counter_advice(search: &Search) -> String {
    match path_for_counters(&Search { explicit: None, ..search.clone() }) {
        Some(path) => format!("This one gives them: --cupti {}", path.display()),
        None if driver_version().is_some_and(|driver| driver.major == 12) => {
            "Install CUPTI 12.6 or later: `pip install 'nvidia-cuda-cupti-cu12>=12.6'`".into()
        }
        None => "Install CUPTI 13: `pip install 'nvidia-cuda-cupti==13.0.*'`".into(),
    }
}

/// `None` on a machine that has no usable driver.
pub fn driver_version() -> Option<Version> {
    Driver::get().and_then(Driver::version).ok()
}

fn gives_counters(path: &Path, driver: Option<Version>) -> bool {
    Abilities::of_file(path).is_ok_and(|abilities| {
        abilities.why_unusable(driver).or_else(|| abilities.why_no_counters(driver)).is_none()
    })
}

fn candidates(search: &Search) -> Vec<PathBuf> {
    let Some(explicit) = &search.explicit else { return places::copies(search.program.as_deref()) };
    let copies = places::copies_in(explicit);
    if copies.is_empty() { vec![explicit.clone()] } else { copies }
}

fn find(search: &Search) -> Result<Loaded> {
    let driver = driver_version();
    let mut candidates = candidates(search);
    if search.for_counters {
        candidates.sort_by_cached_key(|path| !gives_counters(path, driver));
    }
    let mut rejected = Vec::new();
    for path in candidates {
        match Abilities::of_file(&path).and_then(|abilities| open(&path, abilities, driver)) {
            Ok(loaded) => return Ok(loaded),
            Err(why) => rejected.push((path, why)),
        }
    }
    if let (Some(path), Some((_, why))) = (&search.explicit, rejected.first()) {
        return Err(Error::UnusableCupti { path: path.clone(), why: why.clone() });
    }
    let rejected = rejected.iter().map(|(path, why)| format!("{}: {why}", path.display()));
    let from_loader = places::SONAMES.into_iter().find_map(|soname| ask_loader(soname, driver));
    from_loader.ok_or_else(|| Error::NoCupti { rejected: rejected.collect() })
}

/// The last resort, for a copy in a folder that only the loader's cache knows.
fn ask_loader(soname: &str, driver: Option<Version>) -> Option<Loaded> {
    let named = Abilities { major: abilities::major_in(soname), ..Abilities::default() };
    if named.why_unusable(driver).is_some() {
        return None;
    }
    // SAFETY: CUPTI's initialisers have no preconditions, and the symbol is not called.
    let function: *const std::ffi::c_void =
        unsafe { *Library::open(Some(soname), NEVER_UNLOAD).ok()?.get("cuptiGetVersion").ok()? };
    let path = PathBuf::from(host::library_of(function)?.into_string().ok()?);
    open(&path, Abilities::of_file(&path).ok()?, driver).ok()
}

fn open(
    path: &Path,
    abilities: Abilities,
    driver: Option<Version>,
) -> std::result::Result<Loaded, String> {
    if let Some(why) = abilities.why_unusable(driver) {
        return Err(why);
    }
    // SAFETY: CUPTI's initialisers have no preconditions.
    let library = unsafe { Library::open(Some(path), NEVER_UNLOAD) };
    let library =
        library.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())?;
    let api = Cupti::bind(library)
        .map_err(|name| format!("it lacks {name}, so it is not CUPTI 12.1 or later"))?;
    let version = api.version().map_err(|error| error.to_string())?;
    Ok(Loaded { api, version, path: path.to_owned(), abilities })
}
