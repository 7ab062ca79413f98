//! Holds the process to `--memory-limit`.

use delta_merge::MemoryBudget;

/// The budget that all the sinks of the process share.
pub fn memory_budget(limit: Option<usize>) -> MemoryBudget {
    let Some(limit) = limit else { return MemoryBudget::unlimited() };
    // Each buffer that the allocator returns costs page faults, so a roomy limit lets it keep some.
    let is_roomy = limit >= 1 << 30;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::allocator::return_freed_buffers(is_roomy);
    // What the allocator keeps, and the program itself.
    let unbudgeted = limit / if is_roomy { 4 } else { 6 };
    MemoryBudget::new(limit - unbudgeted)
}
