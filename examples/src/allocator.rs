//! Keeps glibc's allocator from holding on to memory that the program has freed.

use std::ffi::c_int;
use std::sync::Once;
use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_millis(200);

/// Left to itself, glibc makes eight heaps for each core, and each grows to the largest compaction
/// that has run on it. It only counts before the threads start.
pub(crate) fn share_heaps() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    set(libc::M_ARENA_MAX, c_int::try_from(cores.div_ceil(2)).unwrap_or(1));
}

/// Left to itself, glibc keeps freed buffers of up to 32 MiB in each heap, which doubles the peak.
pub(crate) fn return_freed_buffers(keep_small_ones: bool) {
    let (largest_kept, spare) =
        if keep_small_ones { (16 << 20, 96 << 20) } else { (128 << 10, 128 << 10) };
    set(libc::M_MMAP_THRESHOLD, largest_kept);
    set(libc::M_TRIM_THRESHOLD, spare);
    if !keep_small_ones {
        set(libc::M_ARENA_MAX, 1);
        static TRIMMING: Once = Once::new();
        TRIMMING.call_once(|| drop(std::thread::spawn(keep_trimming)));
    }
}

/// Many small indexes leave holes in the heap when they go, which only a trim gives back.
#[expect(unsafe_code, reason = "the allocator has only a C interface")]
fn keep_trimming() {
    loop {
        std::thread::sleep(TRIM_INTERVAL);
        // SAFETY: the call takes an integer, and touches only memory that is free.
        unsafe { libc::malloc_trim(0) };
    }
}

#[expect(unsafe_code, reason = "the allocator has only a C interface")]
fn set(option: c_int, value: c_int) {
    // SAFETY: the call takes two integers, and blocks allocated before it stay valid.
    unsafe { libc::mallopt(option, value) };
}
