//! One executable or library: its symbols, and its DWARF if it has any.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use addr2line::Loader;
use capture::SourceLocation;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache, SymbolKind};

pub struct Binary {
    /// The file that has the most to say: the binary itself, or a separate one with its debug information.
    path: PathBuf,
    dwarf: Option<Loader>,
}

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

fn with_elf<T>(path: &Path, read: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(capture::open_regular(path).ok()?);
    read(&Elf::parse(&cache).ok()?)
}

fn build_id_of(elf: &Elf) -> String {
    let bytes = elf.build_id().ok().flatten().unwrap_or_default();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Binary {
    /// `None` unless the file is the one that ran. One that has no build id must not have changed since `run_began`.
    pub fn open(path: &Path, build_id: &str, run_began: SystemTime) -> Option<Self> {
        let file = capture::open_regular(path).ok()?;
        if build_id.is_empty() && !crate::is_unchanged_since(&file, run_began) {
            return None;
        }
        let mut candidates = vec![path.to_owned()];
        candidates.extend(with_elf(path, |elf| {
            (build_id_of(elf) == build_id).then(|| separate_debug_files(path, elf, build_id))
        })?);
        let has_dwarf = |elf: &Elf| Some(build_id_of(elf) == build_id && elf.has_debug_symbols());
        Some(
            match candidates
                .into_iter()
                .find(|candidate| with_elf(candidate, has_dwarf) == Some(true))
            {
                Some(path) => Self { dwarf: Loader::new(&path).ok(), path },
                None => Self { dwarf: None, path: path.to_owned() },
            },
        )
    }

    /// For each address, the function that it lies in and then each that is inlined there. The addresses must be sorted.
    pub fn locate(&self, addresses: &[u64]) -> Vec<Vec<SourceLocation>> {
        let mut symbols = vec![None; addresses.len()];
        with_elf(&self.path, |elf| {
            find_symbols(elf, addresses, &mut symbols);
            Some(())
        });
        let locate_one = |(&address, symbol): (&u64, Option<String>)| {
            let mut locations = self.locate_in_dwarf(address).unwrap_or_default();
            match (locations.first_mut(), symbol) {
                (None, Some(function)) => {
                    locations.push(SourceLocation { function, ..Default::default() })
                }
                (Some(outermost), Some(function)) if outermost.function.is_empty() => {
                    outermost.function = function
                }
                _ => {}
            }
            locations
        };
        addresses.iter().zip(symbols).map(locate_one).collect()
    }

    fn locate_in_dwarf(&self, address: u64) -> Option<Vec<SourceLocation>> {
        let mut frames = self.dwarf.as_ref()?.find_frames(address).ok()?;
        let mut locations = Vec::new();
        while let Some(addr2line::Frame { function, location, .. }) = frames.next().ok()? {
            let name = function.as_ref().and_then(|function| function.raw_name().ok());
            let (file, line) = location.and_then(|it| it.file.zip(it.line)).unwrap_or_default();
            let function = name.map(|name| demangled(&name)).unwrap_or_default();
            locations.push(SourceLocation { function, file: file.to_owned(), line });
        }
        locations.reverse();
        Some(locations)
    }
}

/// The places where gdb would look for a separate debug file. Such a file is known to be the right one only by its build id.
fn separate_debug_files(path: &Path, elf: &Elf, build_id: &str) -> Vec<PathBuf> {
    let Some((first_byte, rest)) = build_id.split_at_checked(2) else { return Vec::new() };
    let mut files = vec![format!("/usr/lib/debug/.build-id/{first_byte}/{rest}.debug").into()];
    if let Ok(Some((name, _checksum))) = elf.gnu_debuglink() {
        let name = OsStr::from_bytes(name);
        files.extend([path.with_file_name(name), path.with_file_name(".debug").join(name)]);
    }
    files
}

/// Names each address after a symbol that spans it. The nearest symbol before the address will not do, since in a
/// stripped library it usually belongs to other code.
fn find_symbols(elf: &Elf, addresses: &[u64], names: &mut [Option<String>]) {
    let all = elf.symbols().chain(elf.dynamic_symbols());
    for symbol in all.filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let first = addresses.partition_point(|&address| address < symbol.address());
        let inside = addresses[first..]
            .iter()
            .take_while(|&address| address - symbol.address() < symbol.size());
        for (_, name) in inside.zip(&mut names[first..]).filter(|(_, name)| name.is_none()) {
            *name = symbol.name().ok().map(demangled);
        }
    }
}

/// A function's qualified name, without its parameters.
fn demangled(name: &str) -> String {
    // Rust's older names are valid C++ ones too, and end with a hash that only its own demangler leaves out.
    let is_rust = name.starts_with("_R") || name.contains("17h");
    let as_rust =
        || Some(format!("{:#}", rustc_demangle::try_demangle(name).ok().filter(|_| is_rust)?));
    let as_cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        // The compiler names its specialised copies of a function like `f.constprop.0`.
        let original = name.split('.').next().filter(|name| name.starts_with("_Z"))?;
        cpp_demangle::Symbol::new(original).ok()?.demangle_with_options(&options).ok()
    };
    as_rust().or_else(as_cpp).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_languages_names_are_shown_without_parameters_or_hashes() {
        for (mangled, shown) in [
            ("_ZN6solver4stepIfEEvPT_i", "solver::step<float>"),
            ("_ZL6reducePf.constprop.0", "reduce"),
            ("_ZN3app4main17h0123456789abcdefE", "app::main"),
            ("__heat_MOD_advance", "__heat_MOD_advance"),
            ("f", "f"),
        ] {
            assert_eq!(super::demangled(mangled), shown);
        }
    }
}
