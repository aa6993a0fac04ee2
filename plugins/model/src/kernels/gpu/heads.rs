//! Normalises and rotates queries and keys, and stores keys and values, in one launch.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::launch::{Given, THREADS, cubes, thread, threads};
use super::matrix::{Backend, Matrix};
use super::norm::{Norm, gain_arg};
use crate::config::Heads;
use crate::kernels::{Angles, HeadWork, Kernels};

/// `store` is each row's slot, and the cache.
pub fn prepare<R: CubeRuntime, K: Kernels<Backend = Backend<R>>>(
    qkv: Matrix<R>,
    HeadWork { heads, norms, angles }: HeadWork<K>,
    store: Option<[&Buffer<R>; 2]>,
) -> Matrix<R> {
    let qkv = Buffer::of(qkv);
    let ([rows, width], dtype) = (qkv.dims(), qkv.dtype());
    let out = qkv.blank(dtype, rows, width);
    let rope = angles.map(|Angles { cos, sin }| {
        RopeLaunch::new(Buffer::of(cos.clone()).arg(), Buffer::of(sin.clone()).arg(), cos.dims()[1])
    });
    prepare_heads::launch(
        qkv.client(),
        cubes(rows),
        threads(),
        qkv.arg(),
        norms.map(|[queries, keys]| HeadNormsLaunch::new(gain_arg(queries), gain_arg(keys))).into(),
        rope.into(),
        store.map(|[slots, _]| slots.arg()).into(),
        store.map(|[_, cache]| cache.arg()).into(),
        out.arg(),
        heads,
        Given([norms.is_some(), angles.is_some(), store.is_some()]),
        dtype.into(),
    );
    out.into_matrix()
}

#[derive(CubeType, CubeLaunch)]
struct HeadNorms {
    queries: Norm,
    keys: Norm,
}

#[derive(CubeType, CubeLaunch)]
struct Rope {
    cos: Array<f32>,
    sin: Array<f32>,
    /// Half of the values of a head that are rotated.
    half: usize,
}

/// A cube takes one row.
#[cube(launch)]
fn prepare_heads<E: Float>(
    qkv: &Array<E>,
    norms: &ComptimeOption<HeadNorms>,
    rope: &ComptimeOption<Rope>,
    slots: &ComptimeOption<Array<u32>>,
    cache: &mut ComptimeOption<Array<E>>,
    out: &mut Array<E>,
    #[comptime] heads: Heads,
    #[comptime] _given: Given<3>,
    #[define(E)] _type: StorageType,
) {
    let (width, queries) = (comptime![heads.row_width()], comptime![heads.query_width()]);
    let (start, rotated) = (CUBE_POS * width, comptime![queries + heads.key_width()]);
    if start >= qkv.len() {
        terminate!();
    }
    // First each head's sum of squares, and then its factor.
    let mut scales = SharedMemory::<f32>::new(comptime![2 * (heads.queries + heads.keys)]);
    #[comptime]
    if let ComptimeOption::Some(norms) = norms {
        find_scales(qkv, norms, &mut scales, heads);
    }
    for column in range_stepped(thread(), width, THREADS) {
        let mut value = f32::cast_from(qkv[start + column]);
        if column < rotated {
            value = normed(qkv, column, norms, &scales, heads);
            #[comptime]
            if let ComptimeOption::Some(rope) = rope {
                let within = column % heads.size;
                if within < 2 * rope.half {
                    let (angle, is_first) =
                        (CUBE_POS * rope.half + within % rope.half, within < rope.half);
                    let partner = column - within + (within + rope.half) % (2 * rope.half);
                    let turned = normed(qkv, partner, norms, &scales, heads) * rope.sin[angle];
                    value = value * rope.cos[angle] + select(is_first, -turned, turned);
                }
            }
        }
        out[start + column] = E::cast_from(value);
        #[comptime]
        if let ComptimeOption::Some(slots) = slots {
            let slot = slots[CUBE_POS] as usize;
            #[comptime]
            if let ComptimeOption::Some(cache) = cache {
                let at = slot * (width - queries) + column;
                if column >= queries {
                    cache[at - queries] = E::cast_from(value);
                }
            }
        }
    }
}

#[cube]
fn find_scales<E: Float>(
    qkv: &Array<E>,
    norms: &HeadNorms,
    scales: &mut SharedMemory<f32>,
    #[comptime] heads: Heads,
) {
    let count = comptime![heads.queries + heads.keys];
    for head in range_stepped(thread(), count, THREADS) {
        let mut squares = 0.0f32;
        for within in 0..heads.size {
            let value = f32::cast_from(
                qkv[CUBE_POS * comptime![heads.row_width()] + head * heads.size + within],
            );
            squares += value * value;
        }
        scales[count + head] = squares;
    }
    sync_cube();
    for head in range_stepped(thread(), count, THREADS) {
        // A norm covers one head, or all the heads of its kind.
        let is_query = head < heads.queries;
        let width = select(is_query, norms.queries.gain.len(), norms.keys.gain.len());
        let kind_start = usize::cast_from(!is_query) * heads.queries;
        let first = head - (head - kind_start) % (width / heads.size);
        let mut squares = 0.0f32;
        for other in first..first + width / heads.size {
            squares += scales[count + other];
        }
        let epsilon = select(is_query, norms.queries.epsilon, norms.keys.epsilon);
        scales[head] = 1.0 / f32::sqrt(squares / width as f32 + epsilon);
    }
    sync_cube();
}

/// A query's or a key's value in this cube's row, after any norm.
#[cube]
fn normed<E: Float>(
    qkv: &Array<E>,
    column: usize,
    norms: &ComptimeOption<HeadNorms>,
    scales: &SharedMemory<f32>,
    #[comptime] heads: Heads,
) -> f32 {
    let mut value = f32::cast_from(qkv[CUBE_POS * comptime![heads.row_width()] + column]);
    #[comptime]
    if let ComptimeOption::Some(norms) = norms {
        let queries = comptime![heads.query_width()];
        value *= scales[column / heads.size];
        if column < queries {
            value *= norms.queries.gain[column % norms.queries.gain.len()];
        } else {
            value *= norms.keys.gain[(column - queries) % norms.keys.gain.len()];
        }
    }
    value
}
