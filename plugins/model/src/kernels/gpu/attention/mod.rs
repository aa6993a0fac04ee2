//! Tiled attention over a prefix tree, in the manner of FlashAttention. Its memory is linear in the
//! length, and it reads keys where the cache holds them.

mod backward;
mod forward;
mod paths;
mod tiles;

use std::sync::OnceLock;

use burn::tensor::{DType, s};
use burn_cubecl::CubeRuntime;

use self::tiles::Tiling;
use super::buffer::Buffer;
use super::launch::{SIDE, cubes, threads};
use super::matrix::{Backend, Matrix, activation_type};
use crate::config::Heads;
use crate::kernels::layers::Attention;
use crate::tree::{PrefixTree, Slot};

/// A cache grows by a quarter, and to a multiple of this many slots.
const GROWTH: usize = 1024;

pub struct TiledAttention<R: CubeRuntime, const HALF: bool> {
    tiling: Tiling,
    window: usize,
    tile_count: usize,
    plan: Buffer<R>,
    /// For each row: its slot, its position, and its parent's slot.
    rows: Vec<(Slot, usize, Option<Slot>)>,
    /// Only a pass with a cache needs the first, and only a backward pass the second.
    slots: OnceLock<Buffer<R>>,
    nodes: OnceLock<Buffer<R>>,
}

pub struct Saved<R: CubeRuntime> {
    attended: Buffer<R>,
    log_totals: Buffer<R>,
}

impl<R: CubeRuntime, const HALF: bool> Attention<Backend<R>> for TiledAttention<R, HALF> {
    /// A row for each slot, of its keys and then its values.
    type Cache = Option<Buffer<R>>;
    type Saved = Saved<R>;

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        device: &R::Device,
    ) -> Self {
        let is_decoding = rows.len() * heads.group() <= SIDE * tree.chains(rows).count();
        let tiling = Tiling::new(heads, HALF, is_decoding);
        let (tile_count, plan) = paths::describe(tree, rows, tiling);
        Self {
            tiling,
            window: window.unwrap_or(u32::MAX as usize),
            tile_count,
            plan: Buffer::list(device, plan),
            rows: rows
                .iter()
                .map(|&slot| (slot, tree.node(slot).position, tree.node(slot).parent))
                .collect(),
            slots: OnceLock::new(),
            nodes: OnceLock::new(),
        }
    }

    fn forward(&self, qkv: Matrix<R>, cache: Option<&Self::Cache>) -> (Matrix<R>, Saved<R>) {
        let (qkv, rows, heads) = (Buffer::of(qkv), self.rows.len(), self.tiling.heads);
        let keys = cache.and_then(Option::as_ref).unwrap_or(&qkv);
        let attended = qkv.blank(qkv.dtype(), rows, heads.query_width());
        let log_totals = qkv.blank(DType::F32, rows, heads.queries);
        forward::attend::launch(
            qkv.client(),
            cubes(self.tile_count * heads.keys),
            threads(),
            qkv.vector_size(heads.size),
            qkv.arg(),
            keys.arg(),
            keys.dims()[1],
            self.plan.arg(),
            self.tile_count,
            self.window,
            attended.arg(),
            log_totals.arg(),
            self.tiling,
            qkv.dtype().into(),
        );
        (attended.clone().into_matrix(), Saved { attended, log_totals })
    }

    fn backward(&self, qkv: Matrix<R>, saved: Saved<R>, gradient: Matrix<R>) -> Matrix<R> {
        let (qkv, rows, heads) = (Buffer::of(qkv), self.rows.len(), self.tiling.heads);
        let (gradient, vector_size) = (Buffer::of(gradient), qkv.vector_size(heads.size));
        let out = qkv.blank(qkv.dtype(), rows, heads.row_width());
        let means = qkv.blank(DType::F32, rows, heads.queries);
        backward::of_queries::launch(
            qkv.client(),
            cubes(self.tile_count * heads.keys),
            threads(),
            vector_size,
            qkv.arg(),
            saved.attended.arg(),
            gradient.arg(),
            saved.log_totals.arg(),
            self.plan.arg(),
            self.tile_count,
            self.window,
            out.arg(),
            means.arg(),
            self.tiling,
            qkv.dtype().into(),
        );
        // There are few key heads, so narrow tiles are needed to fill the GPU.
        let tiling = Tiling::new(heads, HALF, true);
        backward::of_keys::launch(
            qkv.client(),
            cubes(rows.div_ceil(tiling.own) * heads.keys),
            threads(),
            vector_size,
            qkv.arg(),
            gradient.arg(),
            saved.log_totals.arg(),
            means.arg(),
            self.nodes.get_or_init(|| self.describe_nodes()).arg(),
            self.window,
            out.arg(),
            tiling,
            qkv.dtype().into(),
        );
        out.into_matrix()
    }
}

impl<R: CubeRuntime, const HALF: bool> TiledAttention<R, HALF> {
    /// The rows' slots, and `cache` once it has room for them.
    pub fn make_room<'a>(&'a self, cache: &'a mut Option<Buffer<R>>) -> [&'a Buffer<R>; 2] {
        let slots = self.rows.iter().map(|&(slot, ..)| slot);
        let needed = slots.clone().max().map_or(0, |last| last + 1);
        let roomy = match cache.take() {
            Some(cache) if cache.dims()[0] >= needed => cache,
            smaller => {
                let (rows, width) = (
                    (needed + needed / 4).next_multiple_of(GROWTH),
                    2 * self.tiling.heads.key_width(),
                );
                let larger = self.plan.blank(activation_type(HALF), rows, width).into_matrix();
                let keep = |larger: Matrix<R>, old: Buffer<R>| {
                    larger.slice_assign(s![..old.dims()[0]], old.into_matrix())
                };
                Buffer::of(smaller.into_iter().fold(larger, keep))
            }
        };
        [self.slots.get_or_init(|| Buffer::list(self.plan.device(), slots)), cache.insert(roomy)]
    }

    /// Each row's position, and the end of the rows that see it.
    fn describe_nodes(&self) -> Buffer<R> {
        let mut ends = Vec::from_iter(1..=self.rows.len());
        for &(slot, _, parent) in self.rows.iter().rev() {
            parent.inspect(|&parent| ends[parent] = ends[parent].max(ends[slot]));
        }
        let nodes = self.rows.iter().zip(ends).flat_map(|(&(_, position, _), end)| [position, end]);
        Buffer::list(self.plan.device(), nodes)
    }
}
