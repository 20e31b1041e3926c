//! Two ways of reading this process's own memory: a quick one, and one that cannot fault.

use foldhash::HashMap;

pub trait Memory {
    /// `None` if the bytes cannot be read.
    fn read(&mut self, address: usize, into: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn array<const LENGTH: usize>(&mut self, address: usize) -> Option<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline(always)]
    fn word(&mut self, address: usize) -> Option<usize> {
        self.array(address).map(usize::from_ne_bytes)
    }

    #[inline(always)]
    fn u32(&mut self, address: usize) -> Option<u32> {
        self.array(address).map(u32::from_ne_bytes)
    }

    #[inline(always)]
    fn byte(&mut self, address: usize) -> Option<u8> {
        self.array(address).map(u8::from_ne_bytes)
    }

    /// Reads a pointer that is to be followed. Adding a field's offset to the result cannot overflow.
    #[inline(always)]
    fn pointer(&mut self, address: usize) -> Option<usize> {
        self.word(address).filter(|&pointer| pointer <= isize::MAX as usize)
    }
}

/// Nothing is mapped below this address, so a null pointer plus a field's offset lands there.
const LOWEST_ADDRESS: usize = 4096;

/// Reads through plain pointers.
pub struct DirectMemory(());

impl DirectMemory {
    /// # Safety
    /// Every address that is read must be mapped, or be a small offset from null.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for DirectMemory {
    #[inline(always)]
    fn read(&mut self, address: usize, into: &mut [u8]) -> Option<()> {
        let source = std::ptr::with_exposed_provenance::<u8>(address);
        // SAFETY: the promise that was made to `new`.
        let copy = || unsafe { source.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        (address >= LOWEST_ADDRESS).then(copy)
    }
}

/// A block never crosses a page, so it is either readable whole or not at all.
const BLOCK_BYTES: usize = 1024;

/// Has the kernel do the reading, so that a stale pointer gives an error instead of a crash. Each block is read only
/// once, which saves system calls. Make a new one to see later changes.
#[derive(Default)]
pub struct CheckedMemory {
    /// The blocks that have been read, by their addresses.
    blocks: HashMap<usize, Box<[u8; BLOCK_BYTES]>>,
}

impl CheckedMemory {
    /// Whether `process_vm_readv` works here. A sandbox may forbid it.
    pub fn is_allowed() -> bool {
        let readable = 0u8;
        Self::default().byte((&raw const readable).expose_provenance()).is_some()
    }

    fn block(&mut self, start: usize) -> Option<&[u8; BLOCK_BYTES]> {
        use std::collections::hash_map::Entry;
        match self.blocks.entry(start) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(unread) => Some(unread.insert(copy_block(start)?)),
        }
    }
}

fn copy_block(start: usize) -> Option<Box<[u8; BLOCK_BYTES]>> {
    let mut block = Box::new([0; BLOCK_BYTES]);
    let to = libc::iovec { iov_base: block.as_mut_ptr().cast(), iov_len: BLOCK_BYTES };
    let from = libc::iovec { iov_base: start as *mut _, iov_len: BLOCK_BYTES };
    // The thread's own id names the process even after its main thread has ended.
    let process = host::thread_id() as libc::pid_t;
    // SAFETY: the kernel writes only to the block, and checks the address that it reads.
    let copied = unsafe { libc::process_vm_readv(process, &to, 1, &from, 1, 0) };
    (copied == BLOCK_BYTES as isize).then_some(block)
}

impl Memory for CheckedMemory {
    fn read(&mut self, mut address: usize, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let offset = address % BLOCK_BYTES;
            let length = into.len().min(BLOCK_BYTES - offset);
            let block = self.block(address - offset)?;
            into.split_off_mut(..length)?.copy_from_slice(&block[offset..][..length]);
            address += length;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checked_memory_reads_across_blocks_and_refuses_what_is_not_mapped() {
        let original = Vec::from_iter((0..3 * BLOCK_BYTES + 5).map(|index| (index % 251) as u8));
        let mut copy = vec![0; original.len()];
        let mut memory = CheckedMemory::default();
        assert_eq!(memory.read(original.as_ptr().expose_provenance(), &mut copy), Some(()));
        assert_eq!(copy, original);
        for unmapped in [0, 8, usize::MAX - 3] {
            assert_eq!(memory.word(unmapped), None);
        }
    }
}
