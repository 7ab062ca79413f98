//! Holds the process to `--memory-limit`.

use delta_merge::MemoryBudget;

/// The budget that all the sinks of the process share.
pub(crate) fn memory_budget(limit: Option<usize>) -> MemoryBudget {
    let Some(limit) = limit else { return MemoryBudget::unlimited() };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    return_freed_buffers(limit);
    MemoryBudget::new(limit)
}

/// Left to itself, glibc keeps freed buffers of up to 32 MiB for each thread, which doubles the peak.
/// Each one that it returns costs page faults, so a roomy limit lets it keep the smaller ones.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the allocator has only a C interface")]
fn return_freed_buffers(limit: usize) {
    let (largest_kept, spare) =
        if limit >= 1 << 30 { (4 << 20, 16 << 20) } else { (128 << 10, 128 << 10) };
    // SAFETY: the calls take two integers, and blocks allocated before them stay valid.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, largest_kept);
        libc::mallopt(libc::M_TRIM_THRESHOLD, spare);
    }
}
