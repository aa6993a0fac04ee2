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
use super::launch::{SIDE, cubes, elements, threads};
use super::matrix::{Backend, Matrix, activation_type};
use super::variants::Variants;
use crate::config::Heads;
use crate::kernels::layers::Attention;
use crate::tree::{PrefixTree, Slot};

/// The multiprocessors that a GPU is taken to have, if it does not say.
const MULTIPROCESSORS: u32 = 32;

pub struct TiledAttention<R: CubeRuntime, const HALF: bool> {
    tiling: Tiling,
    window: usize,
    tile_count: usize,
    /// How many cubes share the keys of each tile, in the forward pass.
    parts: usize,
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

    const CACHED_BYTES: usize = activation_type(HALF).size();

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
        let (plan, window) = (Buffer::<R>::list(device, plan), window.unwrap_or(u32::MAX as usize));
        // A few sequences in decoding are a few cubes, which would leave most of the GPU idle.
        let hardware = &plan.client().properties().hardware;
        let wanted_cubes =
            hardware.num_streaming_multiprocessors.unwrap_or(MULTIPROCESSORS) as usize * 2;
        let longest = rows.iter().map(|&slot| tree.node(slot).position + 1).max().unwrap_or(1);
        let steps = longest.min(window).div_ceil(tiling.others);
        let most_parts = if is_decoding { steps.min(Variants::current().key_splits) } else { 1 };
        Self {
            tiling,
            window,
            tile_count,
            parts: (wanted_cubes / (tile_count * heads.keys)).clamp(1, most_parts),
            plan,
            rows: rows
                .iter()
                .map(|&slot| (slot, tree.node(slot).position, tree.node(slot).parent))
                .collect(),
            slots: OnceLock::new(),
            nodes: OnceLock::new(),
        }
    }

    fn reserve(cache: &mut Self::Cache, slots: usize, heads: Heads, device: &R::Device) {
        let (dtype, shape) = (activation_type(HALF), [slots, 2 * heads.key_width()]);
        let mut larger =
            Buffer::<R>::unwritten(R::client(device), device.clone(), dtype, shape).into_matrix();
        if let Some(old) = cache.take() {
            larger = larger.slice_assign(s![..old.dims()[0]], old.into_matrix());
        }
        *cache = Some(Buffer::of(larger));
    }

    fn forward(&self, qkv: Matrix<R>, cache: Option<&Self::Cache>) -> (Matrix<R>, Saved<R>) {
        let (qkv, rows, heads) = (Buffer::of(qkv), self.rows.len(), self.tiling.heads);
        let keys = cache.and_then(Option::as_ref).unwrap_or(&qkv);
        let blank = |dtype, rows| Saved {
            attended: qkv.blank(dtype, rows, heads.query_width()),
            log_totals: qkv.blank(DType::F32, rows, heads.queries),
        };
        let whole = blank(qkv.dtype(), rows);
        let parts = (self.parts > 1).then(|| blank(DType::F32, self.parts * rows));
        let out = parts.as_ref().unwrap_or(&whole);
        forward::attend::launch(
            qkv.client(),
            cubes(self.tile_count * heads.keys * self.parts),
            threads(),
            qkv.vector_size(heads.size),
            qkv.arg(),
            keys.arg(),
            keys.dims()[1],
            self.plan.arg(),
            self.tile_count,
            self.window,
            self.parts,
            out.attended.arg(),
            out.log_totals.arg(),
            self.tiling,
            [qkv.dtype().into(), out.attended.dtype().into()],
        );
        if let Some(parts) = parts {
            forward::merge::launch(
                qkv.client(),
                elements(rows * heads.query_width()),
                threads(),
                parts.attended.arg(),
                parts.log_totals.arg(),
                whole.attended.arg(),
                whole.log_totals.arg(),
                heads,
                qkv.dtype().into(),
            );
        }
        (whole.attended.clone().into_matrix(), whole)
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
    /// Where the rows' keys and values are to be stored: their slots, and the buffer of `cache`.
    pub fn destination<'a>(&'a self, cache: &'a Option<Buffer<R>>) -> [&'a Buffer<R>; 2] {
        let slots = self.rows.iter().map(|&(slot, ..)| slot);
        let has_room = |cache: &&Buffer<R>| slots.clone().all(|slot| slot < cache.dims()[0]);
        let cache = cache.as_ref().filter(has_room).expect("room was reserved for every slot");
        [self.slots.get_or_init(|| Buffer::list(self.plan.device(), slots)), cache]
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
