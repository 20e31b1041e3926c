//! Where a program's Python packages may be, since wheels bring the vendors' libraries.

use std::env;
use std::path::{Path, PathBuf};

/// The folders of packages, in each Python environment that the program may be using.
/// `program` is `None` for this process, and `mapped` lists the files that the program has loaded.
pub fn program_sites(program: Option<&Path>, mapped: &[PathBuf]) -> Vec<PathBuf> {
    let is_site =
        |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let mut sites: Vec<_> = mapped
        .iter()
        .filter_map(|file| file.ancestors().find(is_site))
        .map(Path::to_owned)
        .collect();
    sites.dedup();
    sites.extend(env::var_os("PYTHONPATH").iter().flat_map(env::split_paths));

    // This process is found by its first argument, since /proc/self/exe leads out of a virtual environment.
    let program = program.map(Path::to_owned).or_else(|| env::args_os().next().map(PathBuf::from));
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

/// The folders of packages in one Python environment.
pub fn sites_under(prefix: &Path) -> Vec<PathBuf> {
    let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
    let pattern = format!("{prefix}/lib*/python3*/*-packages");
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

/// The folder above the `bin` that holds a program.
pub fn prefix_of(program: &Path) -> Option<PathBuf> {
    let path = if program.components().count() > 1 {
        std::path::absolute(program).ok()?
    } else {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(program))
            .find(|path| path.is_file())?
    };
    Some(path.parent()?.parent()?.to_owned())
}
