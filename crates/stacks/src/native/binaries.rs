//! The executable and libraries that are loaded at one moment, with their unwind tables.

use std::ffi::{CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use framehop::{
    ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module, Unwinder, UnwinderNative,
};
use model::Frame;

use crate::loader::{self, LoadCounts};

/// A call reaches our callback through these libraries, which are no part of the program's own stack.
const TRACING_LIBRARIES: [&str; 3] = ["libcupti", "libcuda.so", "librocprofiler-sdk"];

/// The tables are read where the loader mapped them. Only those of code on the present stack are ever read, and
/// such code cannot be unloaded meanwhile.
type MappedBytes = &'static [u8];

pub struct Binaries {
    pub counts: LoadCounts,
    pub unwinder: UnwinderNative<MappedBytes, MayAllocateDuringUnwind>,
    /// The binaries, in the order of their addresses.
    loaded: Vec<Binary>,
}

pub struct Binary {
    /// From the start of its first executable segment to the end of its last.
    pub code: Range<usize>,
    pub is_part_of_tracing: bool,
    /// What the loader added to the file's own addresses.
    bias: usize,
    path: CString,
    build_id: Vec<u8>,
}

impl Binaries {
    pub fn list() -> Self {
        let mut binaries = Self {
            counts: loader::load_counts(),
            unwinder: Default::default(),
            loaded: Vec::new(),
        };
        loader::any_binary(|info| {
            binaries.add(info);
            false
        });
        binaries.loaded.sort_by_key(|binary| binary.code.start);
        binaries
    }

    fn add(&mut self, info: &libc::dl_phdr_info) -> Option<()> {
        let image = Image::new(info);
        let code = image.code()?;
        if let Some(tables) = image.unwind_tables() {
            let addresses = code.start as u64..code.end as u64;
            self.unwinder.add_module(Module::new(String::new(), addresses, info.dlpi_addr, tables));
        }
        let path = loader::path_of(info);
        let is_ours = code.contains(&(Self::list as *const ()).addr());
        let is_vendors = TRACING_LIBRARIES.iter().any(|it| loader::file_name_begins_with(path, it));
        self.loaded.push(Binary {
            code,
            is_part_of_tracing: is_ours || is_vendors,
            bias: image.bias,
            path: path.to_owned(),
            build_id: image.build_id().unwrap_or_default().to_vec(),
        });
        Some(())
    }

    #[inline]
    pub fn containing(&self, address: usize) -> Option<&Binary> {
        let next = self.loaded.partition_point(|binary| binary.code.end <= address);
        self.loaded.get(next).filter(|binary| binary.code.contains(&address))
    }

    pub fn describe(&self, address: usize) -> Option<Frame> {
        let binary = self.containing(address)?;
        let path = match binary.path.to_bytes() {
            b"" => Path::new("/proc/self/exe"),
            path => Path::new(OsStr::from_bytes(path)),
        };
        // The launcher will open the file, from another folder and another process.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Some(Frame::Native {
            binary: path.to_string_lossy().into_owned(),
            build_id: binary.build_id.iter().map(|byte| format!("{byte:02x}")).collect(),
            address: address.wrapping_sub(binary.bias) as u64,
        })
    }
}

/// One ELF file as it lies in memory.
struct Image<'a> {
    bias: usize,
    segments: &'a [libc::Elf64_Phdr],
}

impl<'a> Image<'a> {
    fn new(info: &'a libc::dl_phdr_info) -> Self {
        // SAFETY: the loader gives that many program headers.
        let segments =
            unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        Self { bias: info.dlpi_addr as usize, segments }
    }

    fn segments_of_type(
        &self,
        wanted: u32,
    ) -> impl Iterator<Item = &'a libc::Elf64_Phdr> + use<'a> {
        self.segments.iter().filter(move |segment| segment.p_type == wanted)
    }

    fn code(&self) -> Option<Range<usize>> {
        let mut executable =
            self.segments_of_type(libc::PT_LOAD).filter(|it| it.p_flags & libc::PF_X != 0);
        let first = executable.next()?;
        let last = executable.last().unwrap_or(first);
        let mapped = |address: u64| self.bias.wrapping_add(address as usize);
        Some(mapped(first.p_vaddr)..mapped(last.p_vaddr + last.p_memsz))
    }

    /// The bytes from one of the file's own addresses to the end of its segment.
    fn bytes_from(&self, address: u64) -> Option<MappedBytes> {
        let readable =
            self.segments_of_type(libc::PT_LOAD).filter(|it| it.p_flags & libc::PF_R != 0);
        let mut extents =
            readable.map(|segment| segment.p_vaddr..segment.p_vaddr + segment.p_filesz);
        let end = extents.find(|extent| extent.contains(&address))?.end;
        let start = std::ptr::with_exposed_provenance(self.bias.wrapping_add(address as usize));
        // SAFETY: the loader has mapped the segment. See `MappedBytes` for the lifetime.
        Some(unsafe { std::slice::from_raw_parts(start, (end - address) as usize) })
    }

    fn contents(&self, segment: &libc::Elf64_Phdr) -> Option<MappedBytes> {
        self.bytes_from(segment.p_vaddr)?.get(..segment.p_filesz as usize)
    }

    fn unwind_tables(&self) -> Option<ExplicitModuleSectionInfo<MappedBytes>> {
        /// How every linker encodes the index's pointer to `.eh_frame`: 4 signed bytes, counted from the pointer.
        const RELATIVE_32_BITS: u8 = 0x1b;
        let segment = self.segments_of_type(libc::PT_GNU_EH_FRAME).next()?;
        let index = self.contents(segment)?;
        let [_version, RELATIVE_32_BITS, _, _, pointer @ ..] = index else { return None };
        let distance = i32::from_ne_bytes(*pointer.first_chunk()?);
        let frames_start = (segment.p_vaddr + 4).checked_add_signed(distance.into())?;
        let frames = self.bytes_from(frames_start)?;
        Some(ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(segment.p_vaddr..segment.p_vaddr + index.len() as u64),
            eh_frame_hdr: Some(index),
            eh_frame_svma: Some(frames_start..frames_start + frames.len() as u64),
            eh_frame: Some(frames),
            ..Default::default()
        })
    }

    fn build_id(&self) -> Option<MappedBytes> {
        // A note is the lengths of its owner and its content, its type, the owner and then the content.
        const TYPE_AND_OWNER: &[u8] = b"\x03\0\0\0GNU\0";
        const HEADER_BYTES: usize = 16;
        let mut all_notes = self.segments_of_type(libc::PT_NOTE).filter_map(|it| self.contents(it));
        all_notes.find_map(|notes| {
            let is_build_id = |header: &[u8]| header[0] == 4 && header.ends_with(TYPE_AND_OWNER);
            let note = &notes[notes.windows(HEADER_BYTES).position(is_build_id)?..];
            note[HEADER_BYTES..].get(..note[4].into())
        })
    }
}
