//! Finding and loading the SDK.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::api::Api;
use crate::{Error, Result};

const NAMES: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
const ROCTX: &str = "librocprofiler-sdk-roctx.so";

pub struct Loaded {
    pub api: Api,
    pub path: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Installation {
    pub sdk: PathBuf,
    /// The older libroctx64 never reaches the SDK, so this one must be preloaded.
    pub roctx: Option<PathBuf>,
}

/// Whether there is an AMD GPU, or the user has named a ROCm. It loads nothing.
pub fn seems_present(root: Option<&Path>) -> bool {
    root.is_some() || Path::new("/dev/kfd").exists()
}

pub fn find(root: Option<&Path>) -> Result<Installation> {
    let sdk = load(root)?.path.clone();
    Ok(Installation { roctx: Some(sdk.with_file_name(ROCTX)).filter(|path| path.exists()), sdk })
}

/// Loads it once. A copy that is in the process already comes first, though Python's is not in the
/// global scope.
pub fn load(root: Option<&Path>) -> Result<&'static Loaded> {
    static LOADED: OnceLock<Result<Loaded>> = OnceLock::new();
    let search = || {
        let usual = std::env::var_os("ROCM_PATH")
            .map(PathBuf::from)
            .into_iter()
            .chain(["/opt/rocm".into()]);
        let roots: Vec<PathBuf> = root.map_or_else(|| usual.collect(), |root| vec![root.into()]);
        let folders = roots.iter().flat_map(|root| [root.join("lib"), root.join("lib64")]);
        let files = folders
            .flat_map(|folder| NAMES.map(|name| folder.join(name)))
            .filter(|path| path.exists());
        let candidates = (NAMES.into_iter().map(|name| (name.into(), libc::RTLD_NOLOAD)))
            .chain(files.map(|path| (path, 0)))
            .chain(NAMES.into_iter().filter(|_| root.is_none()).map(|name| (name.into(), 0)));
        let mut why = format!("it is not in {}", roots[0].join("lib").display());
        for (path, flags) in candidates {
            // SAFETY: its initialisers have no preconditions.
            match unsafe {
                Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL | libc::RTLD_NODELETE | flags)
            } {
                Ok(library) => {
                    return Ok(Loaded {
                        api: Api::bind(&library)?,
                        path: path_of(&library).unwrap_or(path),
                    });
                }
                Err(error) if path.exists() => {
                    why = std::error::Error::source(&error).unwrap_or(&error).to_string()
                }
                Err(_) => {}
            }
        }
        Err(Error::NoSdk(why))
    };
    LOADED.get_or_init(search).as_ref().map_err(Error::clone)
}

fn path_of(library: &Library) -> Option<PathBuf> {
    // SAFETY: the symbol is not called, and `dladdr` gives a terminated name.
    unsafe {
        let (address, mut info) = (
            library.get::<*mut libc::c_void>("rocprofiler_create_context").ok()?,
            std::mem::zeroed(),
        );
        (libc::dladdr(*address, &mut info) != 0)
            .then(|| std::path::absolute(crate::abi::text(info.dli_fname)).ok())?
    }
}
