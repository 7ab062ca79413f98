//! Holds the process to `--memory-limit`.

use delta_merge::MemoryBudget;

/// The budget that all the sinks of the process share.
pub fn memory_budget(limit: Option<usize>) -> MemoryBudget {
    let Some(limit) = limit else { return MemoryBudget::unlimited() };
    // Each buffer that the allocator returns costs page faults, so a roomy limit lets it keep some.
    let is_roomy = limit >= 1 << 30;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    return_freed_buffers(is_roomy);
    let allocator_share = if is_roomy { limit / 4 } else { 0 };
    MemoryBudget::new(limit - allocator_share)
}

/// Left to itself, glibc keeps freed buffers of up to 32 MiB for each thread, which doubles the peak.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the allocator has only a C interface")]
fn return_freed_buffers(keep_small_ones: bool) {
    let (largest_kept, spare) =
        if keep_small_ones { (4 << 20, 16 << 20) } else { (128 << 10, 128 << 10) };
    // SAFETY: the calls take two integers, and blocks allocated before them stay valid.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, largest_kept);
        libc::mallopt(libc::M_TRIM_THRESHOLD, spare);
    }
}
