//! Unwinding the calling thread's native stack by its DWARF tables, so that no frame pointers are needed.

mod binaries;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use binaries::Binaries;
use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder};
use model::Frame;

use crate::interner::{MAX_DEPTH, RawFrame};
use crate::loader::LoadCounts;
use crate::memory::{CheckedMemory, DirectMemory, Memory};

/// The latest list of what is loaded, which all threads share.
#[derive(Default)]
pub struct SharedBinaries(Mutex<Option<Arc<Binaries>>>);

/// One thread's means of unwinding. It is good until the next library is loaded or unloaded.
pub struct ThreadUnwinder {
    binaries: Arc<Binaries>,
    rules: RuleCaches,
    /// The addresses of the thread's own stack.
    stack: Range<usize>,
}

impl ThreadUnwinder {
    pub fn new(shared: &SharedBinaries, counts: LoadCounts, earlier: Option<Self>) -> Self {
        let known = host::lock(&shared.0).clone().filter(|binaries| binaries.counts == counts);
        // The lock is not held while listing, since a thread inside the loader may be waiting for it.
        let binaries = known.unwrap_or_else(|| Arc::new(Binaries::list()));
        *host::lock(&shared.0) = Some(Arc::clone(&binaries));
        let stack = earlier.map_or_else(own_stack, |earlier| earlier.stack);
        Self { binaries, rules: RuleCaches::new(), stack }
    }

    #[inline]
    pub fn is_current(&self, counts: LoadCounts) -> bool {
        self.binaries.counts == counts
    }

    /// Adds the calling thread's frames, from the program's innermost one outwards.
    #[inline(never)]
    pub fn unwind(&mut self, frames: &mut Vec<RawFrame>) {
        let (instruction, registers) = registers_here();
        let in_use = registers.sp() as usize..self.stack.end - size_of::<usize>();
        let is_complete = if self.stack.contains(&in_use.start) {
            // SAFETY: only addresses in the part of this thread's stack that is in use are read.
            let mut memory = unsafe { DirectMemory::new() };
            let read = |address| in_use.contains(&address).then(|| memory.word(address))?;
            self.follow(instruction, registers, read, frames)
        } else {
            // The thread is on a coroutine's stack, whose extent is not known.
            let mut memory = CheckedMemory::default();
            self.follow(instruction, registers, |address| memory.word(address), frames)
        };
        frames.extend((!is_complete).then_some(RawFrame::UNKNOWN));
    }

    /// Returns whether the outermost frame was reached.
    #[inline]
    fn follow(
        &mut self,
        instruction: u64,
        mut registers: UnwindRegsNative,
        mut read: impl FnMut(usize) -> Option<usize>,
        frames: &mut Vec<RawFrame>,
    ) -> bool {
        let binaries = &*self.binaries;
        let mut read = |address| read(address as usize).map(|word| word as u64).ok_or(());
        let mut place = FrameAddress::from_instruction_pointer(instruction);
        let mut recent_binary = binaries.containing(instruction as usize);
        let mut has_reached_program = false;
        for _ in 0..MAX_DEPTH {
            let step = |cache: &mut _| {
                binaries.unwinder.unwind_frame(place, &mut registers, cache, &mut read)
            };
            place = match self.rules.with_cache_for(place, step) {
                Ok(Some(caller)) if let Some(next) = FrameAddress::from_return_address(caller) => {
                    next
                }
                Ok(_) => return true,
                Err(_) => return false,
            };
            let address = place.address_for_lookup() as usize;
            let same_binary = recent_binary.filter(|binary| binary.code.contains(&address));
            recent_binary = same_binary.or_else(|| binaries.containing(address));
            // Code that was generated at run time has no tables, and going on would be guessing.
            let Some(binary) = recent_binary else { return false };
            has_reached_program |= !binary.is_part_of_tracing;
            if has_reached_program {
                frames.push(RawFrame::Native { address, unloads: binaries.counts.unloads });
            }
        }
        false
    }

    pub fn describe(&self, address: usize) -> Option<Frame> {
        self.binaries.describe(address)
    }
}

/// Several of framehop's caches of unwind rules.
///
/// In one cache, two of a deep stack's addresses usually share a slot, and then cost a microsecond each at every
/// launch. So an address that pushes another out moves to a cache that is chosen at random, until all have room.
struct RuleCaches {
    caches: [CacheNative<MayAllocateDuringUnwind>; 4],
    /// Which cache an address uses, by its lowest bits.
    choices: Box<[u8; 4096]>,
    random: u32,
}

impl RuleCaches {
    fn new() -> Self {
        Self { caches: Default::default(), choices: Box::new([0; _]), random: 1 }
    }

    #[inline(always)]
    fn with_cache_for<T>(
        &mut self,
        place: FrameAddress,
        step: impl FnOnce(&mut CacheNative<MayAllocateDuringUnwind>) -> T,
    ) -> T {
        let choice = &mut self.choices[place.address() as usize % self.choices.len()];
        let cache = &mut self.caches[usize::from(*choice) % self.caches.len()];
        let clashes_before = cache.stats().miss_wrong_address_count;
        let result = step(cache);
        if cache.stats().miss_wrong_address_count != clashes_before {
            self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            *choice = (self.random >> 24) as u8;
        }
        result
    }
}

/// The addresses of the calling thread's stack. The range is empty if the stack cannot be found.
fn own_stack() -> Range<usize> {
    let mut start = std::ptr::null_mut();
    let mut length = 0;
    // SAFETY: the attributes are read and destroyed only if they were filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return usize::MAX..usize::MAX;
        }
        libc::pthread_attr_getstack(&attributes, &mut start, &mut length);
        libc::pthread_attr_destroy(&mut attributes);
    }
    start.addr()..start.addr() + length
}

/// The address of the present instruction, and the registers that unwinding needs.
#[inline(always)]
fn registers_here() -> (u64, UnwindRegsNative) {
    let instruction: u64;
    let stack_pointer: u64;
    let frame_pointer: u64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the code only copies registers. It names its outputs so that none of them can be `rbp` itself.
    unsafe {
        std::arch::asm!(
            "lea rax, [rip]; mov rcx, rsp; mov rdx, rbp",
            out("rax") instruction, out("rcx") stack_pointer, out("rdx") frame_pointer,
        );
        (instruction, UnwindRegsNative::new(instruction, stack_pointer, frame_pointer))
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the code only copies registers.
    unsafe {
        use framehop::aarch64::PtrAuthMask;
        let link: u64;
        std::arch::asm!(
            "adr x9, .; mov x10, sp; mov x11, x29; mov x12, x30",
            out("x9") instruction, out("x10") stack_pointer, out("x11") frame_pointer, out("x12") link,
        );
        let mask = PtrAuthMask::from_max_known_address(stack_pointer | (1 << 48) - 1);
        (
            instruction,
            UnwindRegsNative::new_with_ptr_auth_mask(mask, link, stack_pointer, frame_pointer),
        )
    }
}
