//! Keeping the C library's allocator from holding memory that the program has freed.

/// glibc gives each thread a heap of its own, up to eight for each core, and each heap keeps what was freed in it. Work
/// that moves among threads then takes several times its memory: a `DISTINCT` over wide rows took 145 MiB in a budget
/// of 32, and 44 with two heaps. Call this before starting any thread.
pub fn share_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    {
        use std::ffi::c_int;
        const M_ARENA_MAX: c_int = -8;
        // SAFETY: this is the declaration in glibc's malloc.h, and the function takes any two numbers.
        unsafe extern "C" {
            safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        }
        mallopt(M_ARENA_MAX, 2);
    }
}
