//! Finding symbols in another process's libraries. They are read from its memory, since a server that has run for
//! months may have had their files replaced.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use elf::abi::{DT_GNU_HASH, DT_STRTAB, DT_SYMTAB, EI_NIDENT, PT_DYNAMIC};
use elf::dynamic::DynamicTable;
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::hash::GnuHashTable;
use elf::segment::SegmentTable;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;
use procfs::process::{MMPermissions, MMapPath, MemoryMap};

/// One look at a process's memory and its mappings.
pub struct AddressSpace {
    pub memory: File,
    pub mappings: Vec<MemoryMap>,
}

impl AddressSpace {
    pub fn read(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; addresses.end.checked_sub(addresses.start)? as usize];
        self.memory.read_exact_at(&mut bytes, addresses.start).ok().map(|()| bytes)
    }

    /// The mappings of the files whose names begin with one of `prefixes`.
    pub fn mappings_of(&self, prefixes: &[&str]) -> impl Iterator<Item = &MemoryMap> {
        self.mappings.iter().filter(move |mapping| {
            let MMapPath::Path(path) = &mapping.pathname else { return false };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            prefixes.iter().any(|prefix| name.starts_with(prefix))
        })
    }

    pub fn code_of(&self, library: &[&str]) -> Option<Range<u64>> {
        let code =
            self.mappings_of(library).find(|it| it.perms.contains(MMPermissions::EXECUTE))?;
        Some(code.address.0..code.address.1)
    }

    /// The addresses that an exported symbol covers.
    pub fn symbol(&self, library: &[&str], name: &str) -> Option<Range<u64>> {
        let code = self.code_of(library)?;
        // A program may also map the file as plain data, so the start is looked for from the code downwards.
        let (base, end) = self
            .mappings_of(library)
            .filter(|it| it.offset == 0 && it.address.0 <= code.start)
            .last()?
            .address;
        // Linkers put the headers and the tables of dynamic symbols in the first segment.
        let image = self.read(base..end)?;
        let ident = parse_ident::<LittleEndian>(image.get(..EI_NIDENT)?).ok()?;
        let header = FileHeader::parse_tail(ident, &image[EI_NIDENT..]).ok()?;
        let segments =
            SegmentTable::new(LittleEndian, Class::ELF64, image.get(header.e_phoff as usize..)?);
        let dynamic =
            segments.iter().take(header.e_phnum.into()).find(|it| it.p_type == PT_DYNAMIC)?;
        let dynamic =
            self.read(base + dynamic.p_vaddr..base + dynamic.p_vaddr + dynamic.p_memsz)?;
        let table = |tag| {
            let entry = DynamicTable::new(LittleEndian, Class::ELF64, &dynamic)
                .iter()
                .find(|it| it.d_tag == tag)?;
            // The loader adds the base to these addresses, unless their segment is read-only.
            let address = entry.d_ptr();
            image.get(address.checked_sub(base).unwrap_or(address) as usize..)
        };
        let symbols = SymbolTable::new(LittleEndian, Class::ELF64, table(DT_SYMTAB)?);
        let hashes = GnuHashTable::new(LittleEndian, Class::ELF64, table(DT_GNU_HASH)?).ok()?;
        let (_, symbol) =
            hashes.find(name.as_bytes(), &symbols, &StringTable::new(table(DT_STRTAB)?)).ok()??;
        (!symbol.is_undefined())
            .then(|| base + symbol.st_value..base + symbol.st_value + symbol.st_size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_found_where_the_loader_put_it() {
        let process = procfs::process::Process::myself().unwrap();
        let space =
            AddressSpace { memory: process.mem().unwrap(), mappings: process.maps().unwrap().0 };
        let found = space.symbol(&["libc.so", "libc-"], "getppid").unwrap();
        assert_eq!(found.start, libc::getppid as *const () as u64);
        assert_eq!(space.symbol(&["libc.so", "libc-"], "no_such_function"), None);
    }
}
