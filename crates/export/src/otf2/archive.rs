//! Writing an OTF2 archive through libotf2 3, which is loaded only when it is needed.
#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::LazyLock;

use foldhash::HashMap;
use libloading::Library;

type Handle = *mut c_void;

/// The names under which the library is looked for. The second is Debian's.
const LIBRARY_NAMES: [&str; 3] = ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so"];
/// If this environment variable is set, only the file that it names is tried.
const LIBRARY_VARIABLE: &str = "GPUTRACE_OTF2";
const EVENT_CHUNK_BYTES: u64 = 2 << 20;
const DEFINITION_CHUNK_BYTES: u64 = 8 << 20;

// These are the values of the enums in OTF2's headers.
const FILEMODE_WRITE: u8 = 0;
const SUBSTRATE_POSIX: u8 = 1;
const COMPRESSION_NONE: u8 = 1;
const FLUSH: u8 = 1;
const TYPE_STRING: u8 = 11;
const GROUP_TYPE_PROCESS: u8 = 1;
const GROUP_TYPE_ACCELERATOR: u8 = 2;
const LOCATION_TYPE_CPU_THREAD: u8 = 1;
const LOCATION_TYPE_ACCELERATOR_STREAM: u8 = 2;
const PARADIGM_USER: u8 = 1;
const PARADIGM_NONE: u8 = 22;
const ROLE_FUNCTION: u8 = 1;
const ROLE_DATA_TRANSFER: u8 = 30;
const ROLE_ALLOCATE: u8 = 35;
const UNDEFINED: u32 = u32::MAX;
const CATEGORY_ATTRIBUTE: u32 = 0;

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let names = std::env::var_os(LIBRARY_VARIABLE)
        .map_or_else(|| LIBRARY_NAMES.map(OsString::from).into(), |path| vec![path]);
    // SAFETY: the library's initialisers have no preconditions.
    names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
});

/// Fails, with the cure, if the library cannot be loaded.
pub fn check_library() -> io::Result<()> {
    library().map(drop)
}

fn library() -> io::Result<&'static Library> {
    LIBRARY.as_ref().ok_or_else(|| {
        io::Error::other(
            "it needs libotf2 3, which was not found. Install it, as with Debian's otf2-tools, or name its file in GPUTRACE_OTF2",
        )
    })
}

/// Declares functions of the library, each as a function of ours that finds it at its first call.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        unsafe fn $name($($argument: $type),*) -> io::Result<$result> {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static FOUND: LazyLock<Option<Function>> = LazyLock::new(|| {
                // SAFETY: the type is that of the header's declaration.
                unsafe { LIBRARY.as_ref()?.get::<Function>(stringify!($name)) }.ok().map(|symbol| *symbol)
            });
            let function = FOUND.ok_or_else(|| io::Error::other(concat!("libotf2 lacks ", stringify!($name))))?;
            // SAFETY: the caller passes what the function takes.
            let result = unsafe { function($($argument),*) };
            if result.has_failed() { Err(io::Error::other(concat!(stringify!($name), " failed"))) } else { Ok(result) }
        }
    )*};
}

trait Outcome {
    fn has_failed(&self) -> bool;
}

impl Outcome for i32 {
    fn has_failed(&self) -> bool {
        *self != 0
    }
}

impl Outcome for Handle {
    fn has_failed(&self) -> bool {
        self.is_null()
    }
}

functions! {
    fn OTF2_Archive_Open(folder: *const c_char, name: *const c_char, mode: u8, event_chunk: u64, definition_chunk: u64, substrate: u8, compression: u8) -> Handle;
    fn OTF2_Archive_SetFlushCallbacks(archive: Handle, callbacks: *const FlushCallbacks, data: Handle) -> i32;
    fn OTF2_Archive_SetSerialCollectiveCallbacks(archive: Handle) -> i32;
    fn OTF2_Archive_SetDescription(archive: Handle, description: *const c_char) -> i32;
    fn OTF2_Archive_OpenEvtFiles(archive: Handle) -> i32;
    fn OTF2_Archive_GetEvtWriter(archive: Handle, location: u64) -> Handle;
    fn OTF2_Archive_CloseEvtWriter(archive: Handle, writer: Handle) -> i32;
    fn OTF2_Archive_CloseEvtFiles(archive: Handle) -> i32;
    fn OTF2_Archive_OpenDefFiles(archive: Handle) -> i32;
    fn OTF2_Archive_GetDefWriter(archive: Handle, location: u64) -> Handle;
    fn OTF2_Archive_CloseDefWriter(archive: Handle, writer: Handle) -> i32;
    fn OTF2_Archive_CloseDefFiles(archive: Handle) -> i32;
    fn OTF2_Archive_GetGlobalDefWriter(archive: Handle) -> Handle;
    fn OTF2_Archive_Close(archive: Handle) -> i32;
    fn OTF2_AttributeList_New() -> Handle;
    fn OTF2_AttributeList_AddStringRef(list: Handle, attribute: u32, string: u32) -> i32;
    fn OTF2_AttributeList_Delete(list: Handle) -> i32;
    fn OTF2_EvtWriter_Enter(writer: Handle, attributes: Handle, time: u64, region: u32) -> i32;
    fn OTF2_EvtWriter_Leave(writer: Handle, attributes: Handle, time: u64, region: u32) -> i32;
    fn OTF2_GlobalDefWriter_WriteClockProperties(writer: Handle, ticks_per_second: u64, start: u64, length: u64, wall_clock: u64) -> i32;
    fn OTF2_GlobalDefWriter_WriteString(writer: Handle, id: u32, text: *const c_char) -> i32;
    fn OTF2_GlobalDefWriter_WriteAttribute(writer: Handle, id: u32, name: u32, description: u32, kind: u8) -> i32;
    fn OTF2_GlobalDefWriter_WriteRegion(writer: Handle, id: u32, name: u32, canonical_name: u32, description: u32, role: u8, paradigm: u8, flags: u32, file: u32, first_line: u32, last_line: u32) -> i32;
    fn OTF2_GlobalDefWriter_WriteSystemTreeNode(writer: Handle, id: u32, name: u32, class: u32, parent: u32) -> i32;
    fn OTF2_GlobalDefWriter_WriteLocationGroup(writer: Handle, id: u32, name: u32, kind: u8, node: u32, creator: u32) -> i32;
    fn OTF2_GlobalDefWriter_WriteLocation(writer: Handle, id: u64, name: u32, kind: u8, events: u64, group: u32) -> i32;
}

#[repr(C)]
struct FlushCallbacks {
    before: extern "C" fn(Handle, u8, u64, Handle, bool) -> u8,
    after: Option<extern "C" fn()>,
}

extern "C" fn always_flush(
    _data: Handle,
    _file_type: u8,
    _location: u64,
    _caller: Handle,
    _is_final: bool,
) -> u8 {
    FLUSH
}

static FLUSH_CALLBACKS: FlushCallbacks = FlushCallbacks { before: always_flush, after: None };

#[derive(Clone, Copy)]
pub enum Role {
    Function,
    Marker,
    Transfer,
    Allocation,
}

/// In a region, a location or a group, each name is the number of one of the archive's strings.
struct Region {
    name: u32,
    category: u32,
    role: Role,
}

struct Location {
    name: u32,
    group: u32,
    is_on_gpu: bool,
    events: u64,
}

/// An archive that is being written. Regions and locations are numbered from 0, in the order in which they are given.
pub struct Archive {
    handle: Handle,
    attributes: Handle,
    /// The writer of the latest location, or null.
    writer: Handle,
    strings: HashMap<String, u32>,
    regions: Vec<Region>,
    /// The name of each group of locations, with whether it is a GPU.
    groups: Vec<(u32, bool)>,
    locations: Vec<Location>,
    first_time: u64,
    last_time: u64,
}

impl Archive {
    pub fn create(folder: &Path, name: &str) -> io::Result<Self> {
        library()?;
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        let name = CString::new(name)?;
        // SAFETY: the strings outlive the calls, the callbacks are static, and each handle is checked before it is used.
        unsafe {
            let handle = OTF2_Archive_Open(
                folder.as_ptr(),
                name.as_ptr(),
                FILEMODE_WRITE,
                EVENT_CHUNK_BYTES,
                DEFINITION_CHUNK_BYTES,
                SUBSTRATE_POSIX,
                COMPRESSION_NONE,
            )?;
            OTF2_Archive_SetFlushCallbacks(handle, &FLUSH_CALLBACKS, null_mut())?;
            OTF2_Archive_SetSerialCollectiveCallbacks(handle)?;
            OTF2_Archive_OpenEvtFiles(handle)?;
            Ok(Self {
                handle,
                attributes: OTF2_AttributeList_New()?,
                writer: null_mut(),
                strings: HashMap::default(),
                regions: Vec::new(),
                groups: Vec::new(),
                locations: Vec::new(),
                first_time: u64::MAX,
                last_time: 0,
            })
        }
    }

    pub fn describe(&mut self, description: &str) -> io::Result<()> {
        let description = CString::new(description.replace('\0', " "))?;
        // SAFETY: the archive is open, and the library copies the text.
        unsafe { OTF2_Archive_SetDescription(self.handle, description.as_ptr()) }.map(drop)
    }

    fn string(&mut self, text: &str) -> u32 {
        let next_number = self.strings.len() as u32;
        *self.strings.entry(text.replace('\0', " ")).or_insert(next_number)
    }

    pub fn define_region(&mut self, name: &str, category: &str, role: Role) {
        let region = Region { name: self.string(name), category: self.string(category), role };
        self.regions.push(region);
    }

    /// Ends the previous location and begins the next, which takes the edges that are added from now on.
    pub fn begin_location(&mut self, group: &str, name: &str, is_on_gpu: bool) -> io::Result<()> {
        self.end_location()?;
        let group = (self.string(group), is_on_gpu);
        let group = self.groups.iter().position(|known| *known == group).unwrap_or_else(|| {
            self.groups.push(group);
            self.groups.len() - 1
        }) as u32;
        // SAFETY: the archive is open.
        self.writer =
            unsafe { OTF2_Archive_GetEvtWriter(self.handle, self.locations.len() as u64) }?;
        let location = Location { name: self.string(name), group, is_on_gpu, events: 0 };
        self.locations.push(location);
        Ok(())
    }

    fn end_location(&mut self) -> io::Result<()> {
        let writer = std::mem::replace(&mut self.writer, null_mut());
        if !writer.is_null() {
            // SAFETY: the writer is the archive's, and is not used again.
            unsafe { OTF2_Archive_CloseEvtWriter(self.handle, writer) }?;
        }
        Ok(())
    }

    pub fn add_edge(&mut self, time: u64, region: u32, enters: bool) -> io::Result<()> {
        self.locations.last_mut().expect("a location has begun").events += 1;
        self.first_time = self.first_time.min(time);
        self.last_time = self.last_time.max(time);
        // SAFETY: the writer is open. Writing an event empties the list of attributes.
        unsafe {
            if enters {
                OTF2_AttributeList_AddStringRef(
                    self.attributes,
                    CATEGORY_ATTRIBUTE,
                    self.regions[region as usize].category,
                )?;
                OTF2_EvtWriter_Enter(self.writer, self.attributes, time, region).map(drop)
            } else {
                OTF2_EvtWriter_Leave(self.writer, null_mut(), time, region).map(drop)
            }
        }
    }

    pub fn finish(mut self, host: &str) -> io::Result<()> {
        self.end_location()?;
        // SAFETY: the archive is open until the last of these calls.
        unsafe {
            OTF2_AttributeList_Delete(self.attributes)?;
            OTF2_Archive_CloseEvtFiles(self.handle)?;
            // Readers want a file of definitions for each location, even an empty one.
            OTF2_Archive_OpenDefFiles(self.handle)?;
            for location in 0..self.locations.len() as u64 {
                OTF2_Archive_CloseDefWriter(
                    self.handle,
                    OTF2_Archive_GetDefWriter(self.handle, location)?,
                )?;
            }
            OTF2_Archive_CloseDefFiles(self.handle)?;
            self.write_definitions(host)?;
            OTF2_Archive_Close(self.handle).map(drop)
        }
    }

    fn write_definitions(&mut self, host: &str) -> io::Result<()> {
        let [host, node, category, empty] =
            [host, "node", "category", ""].map(|text| self.string(text));
        let mut strings = Vec::from_iter(&self.strings);
        strings.sort_by_key(|(_, number)| **number);
        let start = self.first_time.min(self.last_time);
        // SAFETY: the archive is open, and each string outlives its call.
        unsafe {
            let writer = OTF2_Archive_GetGlobalDefWriter(self.handle)?;
            OTF2_GlobalDefWriter_WriteClockProperties(
                writer,
                1_000_000_000,
                start,
                self.last_time - start + 1,
                u64::MAX,
            )?;
            for (text, &number) in strings {
                OTF2_GlobalDefWriter_WriteString(
                    writer,
                    number,
                    CString::new(text.as_str())?.as_ptr(),
                )?;
            }
            OTF2_GlobalDefWriter_WriteAttribute(
                writer,
                CATEGORY_ATTRIBUTE,
                category,
                empty,
                TYPE_STRING,
            )?;
            for (number, &Region { name, role, .. }) in (0..).zip(&self.regions) {
                let (role, paradigm) = match role {
                    Role::Function => (ROLE_FUNCTION, PARADIGM_NONE),
                    Role::Marker => (ROLE_FUNCTION, PARADIGM_USER),
                    Role::Transfer => (ROLE_DATA_TRANSFER, PARADIGM_NONE),
                    Role::Allocation => (ROLE_ALLOCATE, PARADIGM_NONE),
                };
                OTF2_GlobalDefWriter_WriteRegion(
                    writer, number, name, name, empty, role, paradigm, 0, empty, 0, 0,
                )?;
            }
            OTF2_GlobalDefWriter_WriteSystemTreeNode(writer, 0, host, node, UNDEFINED)?;
            for (number, &(name, is_gpu)) in (0..).zip(&self.groups) {
                let kind = if is_gpu { GROUP_TYPE_ACCELERATOR } else { GROUP_TYPE_PROCESS };
                OTF2_GlobalDefWriter_WriteLocationGroup(writer, number, name, kind, 0, UNDEFINED)?;
            }
            for (number, &Location { name, group, is_on_gpu, events }) in (0..).zip(&self.locations)
            {
                let kind = if is_on_gpu {
                    LOCATION_TYPE_ACCELERATOR_STREAM
                } else {
                    LOCATION_TYPE_CPU_THREAD
                };
                OTF2_GlobalDefWriter_WriteLocation(writer, number, name, kind, events, group)?;
            }
        }
        Ok(())
    }
}
