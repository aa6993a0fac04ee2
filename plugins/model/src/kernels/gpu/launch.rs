//! What all launches share: the grid, and sums over a cube.

use cubecl::prelude::*;

/// The threads of a cube. Every GPU allows this many.
pub const THREADS: usize = 256;
/// The root of that, and the side of the blocks that tensor cores multiply.
pub const SIDE: usize = 16;
/// The threads that share a block's product, and how many such planes a cube has.
pub const PLANE: usize = 32;
pub const PLANES: usize = THREADS / PLANE;
/// WebGPU allows fewer than 65,536 cubes along an axis.
const GRID_WIDTH: usize = 32_768;

/// Which of a kernel's optional arguments are given. Every kernel that has any must take this:
/// CubeCL's cache on disk hashes `None` as nothing, and so mistakes `(Some, None)` for `(None, Some)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Given<const COUNT: usize>(pub [bool; COUNT]);

pub fn threads() -> CubeDim {
    CubeDim::new_1d(THREADS as u32)
}

/// At least `count` cubes. There may be more, so a kernel must check its index.
pub fn cubes(count: usize) -> CubeCount {
    let rows = count.div_ceil(GRID_WIDTH);
    CubeCount::Static(count.div_ceil(rows) as u32, rows as u32, 1)
}

/// At least a thread for each of `count` elements.
pub fn elements(count: usize) -> CubeCount {
    cubes(count.div_ceil(THREADS))
}

/// This thread's number within its cube.
#[cube]
pub fn thread() -> usize {
    UNIT_POS as usize
}

/// The element of this thread, in a grid that [`elements`] made.
#[cube]
pub fn element() -> usize {
    CUBE_POS * THREADS + thread()
}

#[cube]
fn merge(one: f32, other: f32, #[comptime] largest: bool) -> f32 {
    if largest { f32::max(one, other) } else { one + other }
}

/// The sum, or with `largest` the maximum, of the values of each `count` threads in a row.
#[cube]
pub fn combine_lanes(value: f32, #[comptime] count: usize, #[comptime] largest: bool) -> f32 {
    let mut shared = SharedMemory::<f32>::new(THREADS);
    shared[thread()] = value;
    sync_cube();
    let first = thread() / count * count;
    let mut result = shared[first];
    #[unroll]
    for lane in 1..count {
        result = merge(result, shared[first + lane], largest);
    }
    // The compiler may hand this memory to whatever comes next.
    sync_cube();
    result
}

/// The same, of all the threads of the cube.
#[cube]
pub fn combine(value: f32, #[comptime] largest: bool) -> f32 {
    let part = combine_lanes(value, SIDE, largest);
    let mut parts = SharedMemory::<f32>::new(SIDE);
    if thread() == thread() / SIDE * SIDE {
        parts[thread() / SIDE] = part;
    }
    sync_cube();
    let mut result = parts[0];
    #[unroll]
    for other in 1..SIDE {
        result = merge(result, parts[other], largest);
    }
    sync_cube();
    result
}
