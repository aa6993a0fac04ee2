//! Attention over a prefix tree, as sums over links.
//!
//! A *link* joins a row to one node on its path. Each link has a weight for each query head, so a
//! row attends to exactly what it sees and nothing is masked. The gradients of keys and values are
//! the same sums, over the links grouped by node.

mod kernels;

use std::sync::OnceLock;

use burn::tensor::Tensor;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::{CubeDim, TensorArg};

use self::kernels::{LINK_THREADS, SUM_THREADS};
use super::launch::{Buffer, cubes, elements, threads};
use super::matrix::{Backend, Matrix};
use crate::config::Heads;
use crate::kernels::interface::Attention;
use crate::tree::{PrefixTree, Slot};

pub struct PathAttention<R: CubeRuntime> {
    heads: Heads,
    slots: Buffer<R>,
    slots_needed: usize,
    paths: Vec<Vec<Slot>>,
    by_row: Links<R>,
    /// Only a backward pass needs these.
    by_node: OnceLock<Links<R>>,
}

/// For each row, or each node, a list of links.
struct Links<R: CubeRuntime> {
    owners: usize,
    count: usize,
    starts: Buffer<R>,
    /// For each entry, the link's number and then its other end.
    entries: Buffer<R>,
}

impl<R: CubeRuntime> Links<R> {
    fn new(device: &R::Device, lists: &[Vec<[usize; 2]>]) -> Self {
        let mut starts = vec![0];
        lists.iter().for_each(|list| starts.push(starts[starts.len() - 1] + list.len()));
        Self {
            owners: lists.len(),
            count: starts[lists.len()],
            starts: Buffer::list(device, starts),
            entries: Buffer::list(device, lists.iter().flatten().flatten().copied()),
        }
    }
}

/// The heads that lie side by side in a matrix, from some column on.
#[derive(Clone, Copy)]
struct Columns<'a, R: CubeRuntime>(&'a Buffer<R>, usize);

impl<R: CubeRuntime> Attention<Backend<R>> for PathAttention<R> {
    type Cache = Option<Matrix<R>>;

    fn plan(
        tree: &PrefixTree,
        rows: &[Slot],
        heads: Heads,
        window: Option<usize>,
        device: &R::Device,
    ) -> Self {
        let paths: Vec<_> = rows.iter().map(|&row| tree.path(row, window)).collect();
        let mut numbers = 0..;
        let links = |path: &Vec<Slot>| {
            path.iter().zip(&mut numbers).map(|(&node, link)| [link, node]).collect()
        };
        Self {
            heads,
            slots: Buffer::list(device, rows.iter().copied()),
            slots_needed: rows.iter().max().map_or(0, |last| last + 1),
            by_row: Links::new(device, &Vec::from_iter(paths.iter().map(links))),
            by_node: OnceLock::new(),
            paths,
        }
    }

    fn forward(&self, qkv: Matrix<R>, cache: Option<&mut Self::Cache>) -> Matrix<R> {
        let (qkv, heads) = (Buffer::of(qkv), self.heads);
        let stored = cache.map(|cache| self.store(&qkv, cache));
        let keys =
            stored.as_ref().map_or(Columns(&qkv, heads.query_width()), |cache| Columns(cache, 0));
        let values = Columns(keys.0, keys.1 + heads.key_width());
        let out = qkv.blank(self.paths.len(), heads.query_width());
        self.sum(&self.by_row, &self.weights(&qkv, keys), values, Columns(&out, 0), 1);
        out.into_matrix()
    }

    fn backward(&self, qkv: Matrix<R>, gradient: Matrix<R>) -> Matrix<R> {
        let (qkv, gradient, heads) = (Buffer::of(qkv), Buffer::of(gradient), self.heads);
        let (keys, values) = (heads.query_width(), heads.query_width() + heads.key_width());
        let weights = self.weights(&qkv, Columns(&qkv, keys));
        let grad_scores = self.grad_scores(&weights, &gradient, Columns(&qkv, values));

        let by_node = self.by_node.get_or_init(|| self.links_by_node());
        let (out, group) = (qkv.blank(self.paths.len(), heads.row_width()), heads.group());
        self.sum(&self.by_row, &grad_scores, Columns(&qkv, keys), Columns(&out, 0), 1);
        self.sum(by_node, &grad_scores, Columns(&qkv, 0), Columns(&out, keys), group);
        self.sum(by_node, &weights, Columns(&gradient, 0), Columns(&out, values), group);
        out.into_matrix()
    }
}

impl<R: CubeRuntime> PathAttention<R> {
    fn links_by_node(&self) -> Links<R> {
        let mut lists = vec![Vec::new(); self.paths.len()];
        let rows = self.paths.iter().enumerate();
        let links = rows.flat_map(|(row, path)| path.iter().map(move |&node| (row, node)));
        links.enumerate().for_each(|(link, (row, node))| lists[node].push([link, row]));
        Links::new(self.slots.device(), &lists)
    }

    /// Writes the rows' keys and values into the cache, which grows by doubling.
    fn store(&self, qkv: &Buffer<R>, cache: &mut Option<Matrix<R>>) -> Buffer<R> {
        let width = 2 * self.heads.key_width();
        let held = cache.as_ref().map_or(0, |cache| cache.dims()[0]);
        let mut parts = Vec::from_iter(cache.take());
        if held < self.slots_needed {
            let more = self.slots_needed.next_power_of_two() - held;
            parts.push(qkv.blank(more, width).into_matrix());
        }
        let whole = if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, 0) };
        let (whole, grid) = (Buffer::of(whole), elements(self.paths.len() * width));
        let (rows, slots) = (qkv.arg(), self.slots.arg());
        kernels::store::launch(qkv.client(), grid, threads(), rows, slots, whole.arg());
        *cache = Some(whole.clone().into_matrix());
        whole
    }

    /// Values are read this many at a time. A head's size is always even.
    fn vector_size(&self) -> usize {
        if self.heads.size.is_multiple_of(4) { 4 } else { 2 }
    }

    fn links(links: &Links<R>) -> [TensorArg<R>; 2] {
        [links.starts.arg(), links.entries.arg()]
    }

    /// `[query heads, links]`
    fn weights(&self, qkv: &Buffer<R>, keys: Columns<R>) -> Buffer<R> {
        let ([starts, entries], heads) = (Self::links(&self.by_row), self.heads);
        let out = qkv.blank(heads.queries, self.by_row.count);
        kernels::weights::launch(
            out.client(),
            cubes(self.paths.len() * heads.queries),
            CubeDim::new_1d(LINK_THREADS as u32),
            self.vector_size(),
            starts,
            entries,
            qkv.arg(),
            keys.0.arg(),
            keys.1,
            out.arg(),
            heads,
        );
        out
    }

    /// The gradient of each link's product of query and key.
    fn grad_scores(
        &self,
        weights: &Buffer<R>,
        gradient: &Buffer<R>,
        values: Columns<R>,
    ) -> Buffer<R> {
        let ([starts, entries], heads) = (Self::links(&self.by_row), self.heads);
        let out = weights.blank(heads.queries, self.by_row.count);
        kernels::weights_backward::launch(
            out.client(),
            cubes(self.paths.len() * heads.queries),
            CubeDim::new_1d(LINK_THREADS as u32),
            self.vector_size(),
            starts,
            entries,
            weights.arg(),
            gradient.arg(),
            values.0.arg(),
            values.1,
            out.arg(),
            heads,
        );
        out
    }

    /// For each owner of `links`, the weighted sum of `source` at their other ends. Each head of
    /// `out` takes `fan` query heads: one, or for a key head its whole group.
    fn sum(
        &self,
        links: &Links<R>,
        weights: &Buffer<R>,
        source: Columns<R>,
        out: Columns<R>,
        fan: usize,
    ) {
        let ([starts, entries], heads) = (Self::links(links), self.heads);
        let lanes = heads.size / self.vector_size();
        let splits = (SUM_THREADS / lanes).max(1);
        kernels::weighted_sum::launch(
            weights.client(),
            cubes(links.owners * heads.queries / fan),
            CubeDim::new_2d(lanes as u32, splits as u32),
            self.vector_size(),
            starts,
            entries,
            weights.arg(),
            source.0.arg(),
            source.1,
            out.0.arg(),
            out.1,
            heads.group() / fan,
            fan,
            lanes,
            splits,
        );
    }
}
