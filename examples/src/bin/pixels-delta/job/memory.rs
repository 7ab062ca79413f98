//! Holds the process to `--memory-limit`.

use delta_merge::MemoryBudget;

/// The budget that all the sinks of the process share.
pub(crate) fn memory_budget(limit: Option<usize>) -> MemoryBudget {
    let Some(limit) = limit else { return MemoryBudget::unlimited() };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    return_freed_buffers();
    MemoryBudget::new(limit)
}

/// Left to itself, glibc keeps freed buffers of up to 32 MiB for each thread, which doubles the peak.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the allocator has only a C interface")]
fn return_freed_buffers() {
    // SAFETY: the call takes two integers, and blocks allocated before it stay valid.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) };
}
