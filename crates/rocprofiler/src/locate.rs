//! Finding and loading the SDK.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::api::Api;
use crate::{Error, Result};

const NAMES: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];

static LOADED: OnceLock<Result<Loaded>> = OnceLock::new();

pub struct Loaded {
    pub api: Api,
    pub path: PathBuf,
}

/// Where to look for the SDK.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The folder of a ROCm installation. If it is given, no other is tried.
    pub root: Option<PathBuf>,
    /// The program whose Python environment to look in.
    pub program: Option<PathBuf>,
}

impl Search {
    pub(crate) fn load(&self) -> Result<&'static Loaded> {
        load(self.root.clone().or_else(|| rocm_in_wheel(self.program.as_ref()?)).as_deref())
    }
}

/// Finds the ROCm in a program's Python environment. ROCm's wheels and PyTorch's bring their own SDK, and a second one
/// in the process would conflict with it.
fn rocm_in_wheel(program: &Path) -> Option<PathBuf> {
    let sites = backend::python_sites::program_sites(Some(program), &[]);
    let mut roots = sites.iter().flat_map(|site| [site.join("_rocm_sdk_core"), site.join("torch")]);
    roots.find(|root| NAMES.iter().any(|name| root.join("lib").join(name).exists()))
}

/// Settles on the copy of the SDK that holds `address`, since a process may have loaded several.
pub fn adopt(address: *const libc::c_void) {
    // SAFETY: it loads nothing.
    let open = |path: &PathBuf| unsafe {
        Library::open(Some(path), RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
    };
    if let Some(path) = file_of(address)
        && let Ok(Ok(api)) = open(&path).map(|library| Api::bind(&library))
    {
        LOADED.get_or_init(|| Ok(Loaded { api, path }));
    }
}

/// Loads the SDK once. A copy that is already in the process comes first, even one that Python loaded outside the
/// global scope.
pub fn load(root: Option<&Path>) -> Result<&'static Loaded> {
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
    // SAFETY: the symbol is not called.
    file_of(*unsafe { library.get("rocprofiler_create_context") }.ok()?)
}

fn file_of(address: *const libc::c_void) -> Option<PathBuf> {
    std::path::absolute(&*host::library_of(address)?.to_string_lossy()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_counts_only_if_it_brings_the_sdk() {
        let environment = tempfile::tempdir().unwrap();
        let python = environment.path().join("bin/python");
        let torch = environment.path().join("lib/python3.12/site-packages/torch");
        std::fs::create_dir_all(torch.join("lib")).unwrap();
        assert_eq!(rocm_in_wheel(&python), None);
        std::fs::write(torch.join("lib/librocprofiler-sdk.so"), "").unwrap();
        assert_eq!(rocm_in_wheel(&python), Some(torch));
    }
}
