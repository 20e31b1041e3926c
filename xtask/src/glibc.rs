//! Checking that the binary would load under an old glibc. The injector inside it is checked too, since a wheel audit
//! takes it for data.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell;

/// The glibc version of manylinux2014.
const FLOOR: [u32; 2] = [2, 17];

pub fn check_floor(binary: &Path) -> Result<()> {
    let injector = tempfile::NamedTempFile::new()?;
    fs::write(&injector, embedded_library(&fs::read(binary)?)?)?;
    let mut faults = Vec::new();
    for (what, file) in [("the binary", binary), ("the embedded injector", injector.path())] {
        let symbols =
            shell::read(Command::new("readelf").args(["--dyn-syms", "--wide"]).arg(file))?;
        ensure!(symbols.contains("@GLIBC_"), "readelf lists none of glibc's symbols in {what}");
        let beyond = imports_beyond_floor(&symbols);
        if !beyond.is_empty() {
            faults.push(format!("{what} needs {}", beyond.join(", ")));
        }
    }
    let [major, minor] = FLOOR;
    ensure!(faults.is_empty(), "glibc {major}.{minor} is not enough:\n{}", faults.join("\n"));
    eprintln!("the binary and its injector need no more than glibc {major}.{minor}");
    Ok(())
}

/// The bytes from the start of the embedded library to the end of the binary. Readers of ELF ignore what follows the
/// library.
fn embedded_library(binary: &[u8]) -> Result<&[u8]> {
    // The binary and the library are both position-independent, so their headers agree on kind, processor and version.
    let header = &binary[..binary.len().min(24)];
    let is_library = |rest: &&[u8]| {
        rest.starts_with(b"\x7fELF") && rest.get(16..24).is_some_and(|kind| header.ends_with(kind))
    };
    let found: Vec<_> = (1..binary.len()).map(|at| &binary[at..]).filter(is_library).collect();
    ensure!(found.len() == 1, "the binary embeds {} libraries, and should embed one", found.len());
    Ok(found[0])
}

/// A library links even with a function that the old glibc lacks, which then has no version. Only a weak
/// import may be missing at run time.
fn imports_beyond_floor(symbols: &str) -> Vec<&str> {
    let is_beyond = |name: &str, is_weak: bool| match name.split_once('@') {
        None => !is_weak,
        Some((_, version)) => version.strip_prefix("GLIBC_").is_some_and(|version| {
            let numbers = version.split('.').map(|number| number.parse().unwrap_or(u32::MAX));
            numbers.gt(FLOOR)
        }),
    };
    let import = |line| {
        let (about, name) = str::split_once(line, " UND ")?;
        name.split_whitespace().next().filter(|name| is_beyond(name, about.contains(" WEAK ")))
    };
    symbols.lines().filter_map(import).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_and_unversioned_imports_are_beyond_the_floor() {
        let symbols = "
     0: 0000000000000000     0 NOTYPE  LOCAL  DEFAULT  UND 
     1: 0000000000000000     0 FUNC    GLOBAL DEFAULT  UND free@GLIBC_2.2.5 (2)
     2: 0000000000000000     0 FUNC    GLOBAL DEFAULT  UND clock_gettime@GLIBC_2.17 (3)
     3: 0000000000000000     0 FUNC    GLOBAL DEFAULT  UND dlsym@GLIBC_2.34 (4)
     4: 0000000000000000     0 FUNC    WEAK   DEFAULT  UND statx@GLIBC_2.28 (5)
     5: 0000000000000000     0 NOTYPE  WEAK   DEFAULT  UND gettid
     6: 0000000000000000     0 NOTYPE  GLOBAL DEFAULT  UND memfd_create
     7: 0000000000000000     0 FUNC    GLOBAL DEFAULT  UND _dl_sym@GLIBC_PRIVATE (6)
     8: 00000000000a1b20    64 FUNC    GLOBAL DEFAULT   14 execve";
        assert_eq!(
            imports_beyond_floor(symbols),
            ["dlsym@GLIBC_2.34", "statx@GLIBC_2.28", "memfd_create", "_dl_sym@GLIBC_PRIVATE"]
        );
    }

    #[test]
    #[ignore = "needs the programs that `cargo xtask test` builds"]
    fn a_native_build_is_refused_for_both_its_parts() {
        let programs = std::env::var_os("GPUTRACE_TEST_PROGRAMS").unwrap();
        let refusal = check_floor(&Path::new(&programs).join("gputrace")).unwrap_err().to_string();
        assert!(
            refusal.contains("the binary needs") && refusal.contains("injector needs"),
            "{refusal}"
        );
    }
}
