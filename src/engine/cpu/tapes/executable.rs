//! Takes machine code, and puts it where the processor may run it.

use std::ops::Range;

use dynasmrt::cache_control;
use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};

use crate::engine::cpu::vector::Vector;

/// Takes an arena, and the first and the last position in bytes, the last left out.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut Vector, usize, usize);
#[cfg(target_arch = "aarch64")]
type Entry = unsafe extern "C" fn(*mut Vector, usize, usize);

pub struct Executable(ExecutableBuffer);

impl Executable {
    /// `None` if the system forbids executable memory. The pages are never writable and executable at once.
    ///
    /// # Safety
    /// The code starts with a function of the type [`Entry`], which this processor can run.
    pub unsafe fn new(code: &[u8]) -> Option<Self> {
        let mut pages = MutableBuffer::new(code.len()).ok()?;
        pages.set_len(code.len());
        pages.copy_from_slice(code);
        cache_control::synchronize_icache(&pages);
        let pages = pages.make_exec().ok()?;
        cache_control::prepare_for_execution(&pages);
        Some(Self(pages))
    }

    /// # Safety
    /// Every buffer of the code lies within `arena` at all of these positions.
    #[inline]
    pub unsafe fn run(&self, arena: *mut Vector, ranges: &[Range<usize>]) {
        // SAFETY: the caller of `new` has vouched for the function.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(self.0.as_ptr()) };
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            // SAFETY: the caller vouches for the bounds.
            unsafe { entry(arena, range.start * size_of::<Vector>(), range.end * size_of::<Vector>()) };
        }
    }
}
