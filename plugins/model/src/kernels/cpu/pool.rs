//! Memory for activations, which is reused rather than handed back to the system.
//!
//! A pass allocates and frees the same few large sizes over and over. The system allocator would
//! unmap them in between, and every page would then fault again on its next use.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn_std::{AllocationController, AllocationProperty, Bytes};

/// How many cache lines (256 MiB) the pool may hold beyond the most that was ever in use at once.
const SLACK: usize = 1 << 22;

/// So many lines (64 KiB) are slow enough to get from the system.
const LARGE: usize = 1 << 10;

/// One cache line, so that rows tend to start where vectors load fastest.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Idle buffers, the most recently used last.
static IDLE: Mutex<VecDeque<Vec<Line>>> = Mutex::new(VecDeque::new());

fn idle() -> MutexGuard<'static, VecDeque<Vec<Line>>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Room for `count` floats, holding whatever its last user left there.
pub fn floats(count: usize) -> Bytes {
    let length = count * size_of::<f32>();
    let buffer = Pooled(take(length.div_ceil(size_of::<Line>())));
    // SAFETY: the buffer has at least `length` bytes, and all were initialised when it was made.
    unsafe { Bytes::from_controller(Box::new(buffer), length) }
}

fn take(lines: usize) -> Vec<Line> {
    let mut idle = idle();
    let fits = |buffer: &Vec<Line>| (lines..=lines + lines / 2).contains(&buffer.len());
    // A small last batch makes do with the buffers of the large ones, which the next step needs again.
    let next_best = || {
        let roomy =
            (0..idle.len()).filter(|&index| (lines..=8 * lines).contains(&idle[index].len()));
        roomy.min_by_key(|&index| idle[index].len()).filter(|_| lines >= LARGE)
    };
    let found = idle.iter().rposition(fits).or_else(next_best);
    if let Some(buffer) = found.and_then(|index| idle.remove(index)) {
        return buffer;
    }
    // A little spare room lets the buffer serve the next batch too, if that is slightly larger.
    let lines = lines + lines / 16;
    let mut excess = idle.iter().map(Vec::len).sum::<usize>().saturating_sub(SLACK).min(lines);
    while excess > 0
        && let Some(oldest) = idle.pop_front()
    {
        excess = excess.saturating_sub(oldest.len());
    }
    drop(idle);
    vec![Line([0; 64]); lines]
}

struct Pooled(Vec<Line>);

impl Drop for Pooled {
    fn drop(&mut self) {
        idle().push_back(std::mem::take(&mut self.0));
    }
}

impl AllocationController for Pooled {
    fn alloc_align(&self) -> usize {
        align_of::<f32>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Other
    }

    fn memory(&self) -> &[MaybeUninit<u8>] {
        // SAFETY: these are the vector's own bytes, borrowed for as long as it is.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), size_of_val(&self.0[..])) }
    }

    unsafe fn memory_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        let length = size_of_val(&self.0[..]);
        // SAFETY: as in `memory`; and the caller promises to write only initialised bytes.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), length) }
    }
}
