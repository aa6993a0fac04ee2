//! Rows of logits turned into draws, scores and gradients, so that logits never leave the GPU.
//!
//! A cube takes one row. Sampling and training share the arithmetic, and so find the same
//! log-probability for the same logits.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::buffer::Buffer;
use super::launch::{THREADS, combine, cubes, thread, threads};
use super::matrix::Matrix;
use crate::kernels::tokens::{Draw, Drawn, Pick};
use crate::kernels::transfer::download;

pub fn sample<R: CubeRuntime>(logits: Matrix<R>, draws: &[Draw]) -> Vec<Drawn> {
    let logits = Buffer::of(logits);
    // All fields go in one upload, as f32, which holds every row index and token id exactly.
    let fields = draws.iter().flat_map(|draw| {
        let uniform = draw.uniform.map_or(-1.0, |uniform| uniform as f32);
        [draw.row as f32, inv_temperature(draw.temperature), uniform]
    });
    let (fields, width) = (Buffer::<R>::floats(logits.device(), fields).arg(), logits.dims()[1]);
    let (out, grid) = (logits.blank(DType::F32, 1, 2 * draws.len()), cubes(draws.len()));
    draw::launch(out.client(), grid, threads(), logits.arg(), width, fields, out.arg());
    let drawn = download(out.into_matrix());
    drawn.chunks(2).map(|pair| Drawn { token: pair[0] as u32, log_prob: pair[1] }).collect()
}

pub fn score<R: CubeRuntime>(
    logits: Matrix<R>,
    temperatures: &[f32],
    picks: &[Pick],
) -> (Matrix<R>, Matrix<R>) {
    let values = Buffer::writable(logits);
    let ([rows, width], scores) = (values.dims(), values.blank(DType::F32, picks.len(), 2));
    let picks = by_row(temperatures, picks, values.device());
    score_picks::launch(
        values.client(),
        cubes(rows),
        threads(),
        values.arg(),
        width,
        picks,
        scores.arg(),
    );
    (scores.into_matrix(), values.into_matrix())
}

pub fn score_backward<R: CubeRuntime>(
    probabilities: Matrix<R>,
    temperatures: &[f32],
    picks: &[Pick],
    grad_log_probs: Matrix<R>,
    result: DType,
) -> Matrix<R> {
    let (values, gradient) = (Buffer::of(probabilities), Buffer::of(grad_log_probs).arg());
    let ([rows, width], picks) = (values.dims(), by_row(temperatures, picks, values.device()));
    let (out, grid) = (values.blank(result, rows, width), cubes(rows));
    score_picks_backward::launch(
        out.client(),
        grid,
        threads(),
        values.arg(),
        width,
        picks,
        gradient,
        out.arg(),
        result.into(),
    );
    out.into_matrix()
}

fn inv_temperature(temperature: f32) -> f32 {
    temperature.recip().min(f32::MAX)
}

#[derive(CubeType, CubeLaunch)]
struct Picks {
    /// For each row.
    inv_temperatures: Array<f32>,
    /// Where each row's picks start, and then their end.
    starts: Array<u32>,
    tokens: Array<u32>,
}

fn by_row<R: CubeRuntime>(
    temperatures: &[f32],
    picks: &[Pick],
    device: &R::Device,
) -> PicksLaunch<R> {
    let starts = (0..=temperatures.len()).map(|row| picks.partition_point(|pick| pick.row < row));
    PicksLaunch::new(
        Buffer::floats(device, temperatures.iter().copied().map(inv_temperature)).arg(),
        Buffer::list(device, starts).arg(),
        Buffer::list(device, picks.iter().map(|pick| pick.token as usize)).arg(),
    )
}

/// One row's distribution.
#[derive(CubeType)]
struct RowSoftmax {
    start: usize,
    inv_temperature: f32,
    peak: f32,
    total: f32,
    /// This thread's share of the sum of each weight times its logarithm.
    own_moment: f32,
}

#[cube]
fn row_softmax(logits: &Array<f32>, width: usize, row: usize, inv_temperature: f32) -> RowSoftmax {
    let start = row * width;
    let mut own_peak = f32::min_value();
    for at in range_stepped(start + thread(), start + width, THREADS) {
        own_peak = f32::max(own_peak, logits[at]);
    }
    let peak = combine(own_peak, true);
    let mut own_total = 0.0f32;
    let mut own_moment = 0.0f32;
    for at in range_stepped(start + thread(), start + width, THREADS) {
        let exponent = (logits[at] - peak) * inv_temperature;
        own_total += f32::exp(exponent);
        own_moment += f32::exp(exponent) * f32::max(exponent, -200.0);
    }
    RowSoftmax { start, inv_temperature, peak, total: combine(own_total, false), own_moment }
}

#[cube]
fn log_weight(logits: &Array<f32>, softmax: &RowSoftmax, token: usize) -> f32 {
    (logits[softmax.start + token] - softmax.peak) * softmax.inv_temperature
}

/// `draws` holds three numbers for each draw: its row, its inverse temperature, and a uniform
/// random number or -1 for the likeliest token.
#[cube(launch)]
fn draw(logits: &Array<f32>, width: usize, draws: &Array<f32>, out: &mut Array<f32>) {
    if 2 * CUBE_POS >= out.len() {
        terminate!();
    }
    let row = row_softmax(logits, width, draws[3 * CUBE_POS] as usize, draws[3 * CUBE_POS + 1]);
    let uniform = draws[3 * CUBE_POS + 2];
    let mut masses = SharedMemory::<f32>::new(THREADS);
    let mut left = f32::max(uniform, 0.0) * row.total;
    let mut first = 0usize;
    let mut length = width;
    // Each round cuts the tokens that are left into a run for each thread, and keeps one run.
    while length > 1 {
        let (run, end) = (length.div_ceil(THREADS), usize::min(first + length, width));
        let mut mass = 0.0f32;
        for token in first + thread() * run..usize::min(first + (thread() + 1) * run, end) {
            let exponent = log_weight(logits, &row, token);
            // A greedy draw gives weight to the peaks alone, and takes the first.
            mass += select(uniform < 0.0, f32::cast_from(exponent == 0.0), f32::exp(exponent));
        }
        masses[thread()] = mass;
        sync_cube();
        // If rounding puts the draw past the end, it takes the last run with any weight.
        let mut rest = left;
        let mut chosen = 0usize;
        for other in 0..THREADS {
            if rest >= 0.0 && masses[other] > 0.0 {
                chosen = other;
                left = rest;
                rest -= masses[other];
            }
        }
        sync_cube();
        first += chosen * run;
        length = run;
    }
    if thread() == 0 {
        out[2 * CUBE_POS] = first as f32;
        out[2 * CUBE_POS + 1] = log_weight(logits, &row, first) - f32::ln(row.total);
    }
}

/// Replaces the logits by probabilities.
#[cube(launch)]
fn score_picks(logits: &mut Array<f32>, width: usize, picks: &Picks, scores: &mut Array<f32>) {
    if CUBE_POS >= picks.inv_temperatures.len() {
        terminate!();
    }
    let row = row_softmax(logits, width, CUBE_POS, picks.inv_temperatures[CUBE_POS]);
    let entropy = f32::ln(row.total) - combine(row.own_moment, false) / row.total;
    let (from, to) = (picks.starts[CUBE_POS] as usize, picks.starts[CUBE_POS + 1] as usize);
    for pick in range_stepped(from + thread(), to, THREADS) {
        scores[2 * pick] =
            log_weight(logits, &row, picks.tokens[pick] as usize) - f32::ln(row.total);
        scores[2 * pick + 1] = entropy;
    }
    sync_storage();
    for token in range_stepped(thread(), width, THREADS) {
        logits[row.start + token] = f32::exp(log_weight(logits, &row, token)) / row.total;
    }
}

#[cube(launch)]
fn score_picks_backward<O: Float>(
    probabilities: &Array<f32>,
    width: usize,
    picks: &Picks,
    grad_log_probs: &Array<f32>,
    out: &mut Array<O>,
    #[define(O)] _type: StorageType,
) {
    if CUBE_POS >= picks.inv_temperatures.len() {
        terminate!();
    }
    let (from, to) = (picks.starts[CUBE_POS] as usize, picks.starts[CUBE_POS + 1] as usize);
    let mut total = 0.0f32;
    for pick in from..to {
        total += grad_log_probs[pick];
    }
    for token in range_stepped(thread(), width, THREADS) {
        let at = CUBE_POS * width + token;
        let mut gradient = -probabilities[at] * total;
        for pick in from..to {
            if picks.tokens[pick] as usize == token {
                gradient += grad_log_probs[pick];
            }
        }
        out[at] = O::cast_from(gradient * picks.inv_temperatures[CUBE_POS]);
    }
}
