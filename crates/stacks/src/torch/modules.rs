//! Knowing PyTorch's modules by their paths, for `--pytorch`.
//!
//! A stack gives only the address of each module that is being called. When a new one is seen, Python is asked to
//! run a short script at its next convenient moment, and that reports the paths. No hook is put on any module, so
//! `torch.compile` sees the program as it was.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use foldhash::HashMap;
use model::Frame;

use crate::loader::Symbols;
use crate::table::{FrameId, Table};

/// A program can make new modules at every step. Past this many, a module is known only by its class.
const MAX_MODULES: u32 = 20_000;
/// The id of every module past [`MAX_MODULES`]. It never gets a path.
const NO_ID: u32 = 0;

const SCRIPT: &str = include_str!("name_modules.py");

pub type NameModule = unsafe extern "C" fn(usize, *const c_char);
pub type ForgetModule = extern "C" fn(usize, *mut c_void);

pub struct Modules {
    registry: Mutex<Registry>,
    script: Script,
}

#[derive(Default)]
struct Registry {
    last_id: u32,
    by_address: HashMap<usize, Module>,
}

struct Module {
    id: u32,
    /// The frame, with the address of the class that it names. A module that never got a path is not reported when
    /// it is freed, so only a change of class shows that its address has been used again.
    frame: Option<(usize, FrameId)>,
}

impl Modules {
    /// The script calls `name` and `forget`, which must lead to the methods of those names.
    pub fn new(python: Symbols, name: NameModule, forget: ForgetModule) -> Option<Self> {
        Some(Self { registry: Mutex::default(), script: Script::new(python, name, forget)? })
    }

    /// The frame for a call of the module at `address`, whose class is at `class`.
    pub fn frame(
        &'static self,
        table: &Mutex<Table>,
        address: usize,
        class: usize,
        class_name: impl FnOnce() -> Option<String>,
    ) -> Option<FrameId> {
        let mut registry = host::lock(&self.registry);
        match registry.by_address.get(&address).map(|module| module.frame) {
            Some(Some((known_class, frame))) if known_class == class => return Some(frame),
            Some(None) => {}
            _ => {
                registry.by_address.remove(&address);
                if registry.last_id < MAX_MODULES {
                    self.script.schedule();
                }
            }
        }
        let module = registry.entry(address);
        let id = module.as_ref().map_or(NO_ID, |module| module.id);
        let frame = host::lock(table).frame(Frame::Module { id, class: class_name()? })?;
        module.into_iter().for_each(|module| module.frame = Some((class, frame)));
        Some(frame)
    }

    /// As [`Self::frame`], but only for a module that has been seen at a call. The address need not be a module's.
    pub fn known_frame(&self, address: usize) -> Option<FrameId> {
        host::lock(&self.registry).by_address.get(&address)?.frame.map(|(_, frame)| frame)
    }

    pub fn name(&self, table: &Mutex<Table>, address: usize, path: &CStr) {
        if let Some(module) = host::lock(&self.registry).entry(address) {
            host::lock(table).name_module(module.id, path.to_string_lossy().into_owned());
        }
    }

    pub fn forget(&self, address: usize) {
        host::lock(&self.registry).by_address.remove(&address);
    }
}

impl Registry {
    /// `None` if the module is new and there are too many.
    fn entry(&mut self, address: usize) -> Option<&mut Module> {
        if !self.by_address.contains_key(&address) && self.last_id < MAX_MODULES {
            self.last_id += 1;
            self.by_address.insert(address, Module { id: self.last_id, frame: None });
        }
        self.by_address.get_mut(&address)
    }
}

/// The address of a `PyObject`, or 0.
type Object = usize;

/// The script, with the functions of Python's that run it.
struct Script {
    source: CString,
    is_scheduled: AtomicBool,
    globals: AtomicUsize,
    /// The addresses of Python's variables for the exceptions that the script itself could raise.
    own_errors: Vec<usize>,
    add_pending_call:
        unsafe extern "C" fn(unsafe extern "C" fn(*const Self) -> c_int, *const Self) -> c_int,
    run_string: unsafe extern "C" fn(*const c_char, c_int, Object, Object, *const c_void) -> Object,
    new_dict: unsafe extern "C" fn() -> Object,
    clear_dict: unsafe extern "C" fn(Object),
    release: unsafe extern "C" fn(Object),
    error_matches: unsafe extern "C" fn(Object) -> c_int,
    clear_error: unsafe extern "C" fn(),
}

impl Script {
    fn new(python: Symbols, name: NameModule, forget: ForgetModule) -> Option<Self> {
        let source = format!(
            "NAME_MODULE_ADDRESS = {}\nFORGET_MODULE_ADDRESS = {}\n{SCRIPT}",
            name as usize, forget as usize
        );
        let own_errors = [
            c"PyExc_AttributeError",
            c"PyExc_ImportError",
            c"PyExc_LookupError",
            c"PyExc_RuntimeError",
            c"PyExc_TypeError",
        ];
        // SAFETY: these are the signatures of Python's public functions.
        unsafe {
            Some(Self {
                source: CString::new(source).ok()?,
                is_scheduled: AtomicBool::new(false),
                globals: AtomicUsize::new(0),
                own_errors: own_errors.iter().filter_map(|error| python.address(error)).collect(),
                add_pending_call: python.function(c"Py_AddPendingCall")?,
                run_string: python.function(c"PyRun_StringFlags")?,
                new_dict: python.function(c"PyDict_New")?,
                clear_dict: python.function(c"PyDict_Clear")?,
                release: python.function(c"Py_DecRef")?,
                error_matches: python.function(c"PyErr_ExceptionMatches")?,
                clear_error: python.function(c"PyErr_Clear")?,
            })
        }
    }

    /// Python's main thread will run the script before one of its next instructions.
    fn schedule(&'static self) {
        if !self.is_scheduled.swap(true, Ordering::Relaxed) {
            // SAFETY: this function of Python's needs no GIL.
            let is_queued = unsafe { (self.add_pending_call)(Self::run, self) } == 0;
            self.is_scheduled.fetch_and(is_queued, Ordering::Relaxed);
        }
    }

    /// Returns -1 to pass on an exception that is the program's own, such as one from its signal handler.
    ///
    /// # Safety
    /// Only Python may call this, with the GIL held.
    unsafe extern "C" fn run(script: *const Self) -> c_int {
        const AS_A_FILE: c_int = 257;
        // SAFETY: `schedule` passed a static script, and the GIL is held.
        unsafe {
            let script = &*script;
            script.is_scheduled.store(false, Ordering::Relaxed);
            if script.globals.load(Ordering::Relaxed) == 0 {
                script.globals.store((script.new_dict)(), Ordering::Relaxed);
            }
            let globals = script.globals.load(Ordering::Relaxed);
            let locals = (script.new_dict)();
            if globals == 0 || locals == 0 {
                return -1;
            }
            let result = (script.run_string)(
                script.source.as_ptr(),
                AS_A_FILE,
                globals,
                locals,
                std::ptr::null(),
            );
            // The locals hold the program's frames and modules, which must be freed when they would have been.
            (script.clear_dict)(locals);
            (script.release)(locals);
            (script.release)(result);
            let is_raised = |&error: &usize| (script.error_matches)(*(error as *const Object)) != 0;
            if result == 0 && !script.own_errors.iter().any(is_raised) {
                return -1;
            }
            (script.clear_error)();
            0
        }
    }
}
