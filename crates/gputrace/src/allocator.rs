//! Tuning the C library's allocator for a report's batches.
#![allow(unsafe_code)]

/// By default glibc gives the memory of each large batch back to the kernel, and faults it in again for the next
/// one. That took a quarter of a report's time. The setting is not inherited by the profiled program.
pub fn keep_freed_batches() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls only change settings, and no other thread has started yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
}
