//! Rows of logits turned into draws, scores and gradients, so that logits never leave the GPU.
//!
//! A cube takes one row, and each of its threads a run of tokens. Sampling and training share the
//! arithmetic, and so find the same log-probability.

use burn_cubecl::CubeRuntime;
use cubecl::prelude::*;

use super::launch::{Buffer, THREADS, combine, cubes, element, elements, threads};
use super::matrix::Matrix;
use crate::kernels::tokens::{Draw, Drawn, Pick, TokenScore, logit_gradient_parts};
use crate::kernels::transfer::download;

pub fn sample<R: CubeRuntime>(logits: Matrix<R>, draws: &[Draw]) -> Vec<Drawn> {
    let logits = Buffer::of(logits);
    // All fields go in one upload, as f32, which holds every row index and token id exactly.
    let fields = draws.iter().flat_map(|draw| {
        [
            draw.row as f32,
            inv_temperature(draw.temperature),
            draw.uniform.map_or(-1.0, |uniform| uniform as f32),
        ]
    });
    let (fields, out) =
        (Buffer::<R>::floats(logits.device(), fields), logits.blank(draws.len(), 2));
    draw::launch(
        out.client(),
        cubes(draws.len()),
        threads(),
        logits.arg(),
        fields.arg(),
        out.arg(),
    );
    let drawn = download(out.into_matrix());
    drawn.chunks(2).map(|pair| Drawn { token: pair[0] as u32, log_prob: pair[1] }).collect()
}

pub fn score<R: CubeRuntime>(
    logits: Matrix<R>,
    temperatures: &[f32],
    picks: &[Pick],
) -> (Vec<TokenScore>, Matrix<R>) {
    let logits = Buffer::of(logits);
    let ([rows, width], device) = (logits.dims(), logits.device());
    let (scores, probabilities) = (logits.blank(picks.len(), 2), logits.blank(rows, width));
    let [starts, tokens] = by_row(picks, rows, device);
    score_picks::launch(
        logits.client(),
        cubes(rows),
        threads(),
        logits.arg(),
        Buffer::floats(device, temperatures.iter().copied().map(inv_temperature)).arg(),
        starts,
        tokens,
        scores.arg(),
        probabilities.arg(),
    );
    let scores = download(scores.into_matrix());
    let scores = scores.chunks(2).map(|pair| TokenScore { log_prob: pair[0], entropy: pair[1] });
    (scores.collect(), probabilities.into_matrix())
}

pub fn score_backward<R: CubeRuntime>(
    probabilities: Matrix<R>,
    temperatures: &[f32],
    picks: &[Pick],
    grad_log_probs: &[f32],
) -> Matrix<R> {
    let values = Buffer::of(probabilities);
    let ([rows, width], device) = (values.dims(), values.device());
    let (pick_terms, row_factors) = logit_gradient_parts(temperatures, picks, grad_log_probs);
    let [starts, tokens] = by_row(picks, rows, device);
    let out = values.blank(rows, width);
    score_picks_backward::launch(
        out.client(),
        elements(rows * width),
        threads(),
        values.arg(),
        Buffer::floats(device, row_factors).arg(),
        starts,
        tokens,
        Buffer::floats(device, pick_terms).arg(),
        out.arg(),
    );
    out.into_matrix()
}

fn inv_temperature(temperature: f32) -> f32 {
    temperature.recip().min(f32::MAX)
}

/// Where each row's picks start, and their tokens.
fn by_row<R: CubeRuntime>(picks: &[Pick], rows: usize, device: &R::Device) -> [TensorArg<R>; 2] {
    let starts = (0..=rows).map(|row| picks.partition_point(|pick| pick.row < row));
    let tokens = picks.iter().map(|pick| pick.token as usize);
    [Buffer::list(device, starts).arg(), Buffer::list(device, tokens).arg()]
}

/// One row's distribution, with this thread's share of it.
#[derive(CubeType)]
struct RowSoftmax {
    start: usize,
    inv_temperature: f32,
    peak: f32,
    total: f32,
    own_peak: f32,
    own_total: f32,
    /// The sum of each weight times its logarithm.
    own_moment: f32,
}

/// The first token of a thread's run.
#[cube]
fn run_start(logits: &Tensor<f32>, thread: usize) -> usize {
    usize::min(thread * logits.shape(1).div_ceil(THREADS), logits.shape(1))
}

#[cube]
fn row_softmax(logits: &Tensor<f32>, row: usize, inv_temperature: f32) -> RowSoftmax {
    let start = row * logits.stride(0);
    let from = start + run_start(logits, UNIT_POS as usize);
    let to = start + run_start(logits, UNIT_POS as usize + 1);
    let mut own_peak = f32::min_value();
    for at in from..to {
        own_peak = f32::max(own_peak, logits[at]);
    }
    let peak = combine(own_peak, THREADS, true);
    let mut own_total = 0.0f32;
    let mut own_moment = 0.0f32;
    for at in from..to {
        let exponent = (logits[at] - peak) * inv_temperature;
        own_total += f32::exp(exponent);
        own_moment += f32::exp(exponent) * f32::max(exponent, -200.0);
    }
    let total = combine(own_total, THREADS, false);
    RowSoftmax { start, inv_temperature, peak, total, own_peak, own_total, own_moment }
}

#[cube]
fn log_weight(logits: &Tensor<f32>, softmax: &RowSoftmax, token: usize) -> f32 {
    (logits[softmax.start + token] - softmax.peak) * softmax.inv_temperature
}

/// `draws` holds three numbers for each draw: its row, its inverse temperature, and a uniform
/// random number or -1 for the likeliest token.
#[cube(launch)]
fn draw(logits: &Tensor<f32>, draws: &Tensor<f32>, out: &mut Tensor<f32>) {
    if CUBE_POS < out.shape(0) {
        let row = row_softmax(logits, draws[3 * CUBE_POS] as usize, draws[3 * CUBE_POS + 1]);
        let uniform = draws[3 * CUBE_POS + 2];
        let greedy = uniform < 0.0;
        // A greedy draw gives weight to the peaks alone, and takes the first.
        let mut masses = SharedMemory::<f32>::new(THREADS);
        masses[UNIT_POS as usize] =
            select(greedy, f32::cast_from(row.own_peak == row.peak), row.own_total);
        sync_cube();
        if UNIT_POS == 0 {
            // If rounding puts the draw past the end, it takes the last token with any weight.
            let mut left = f32::max(uniform, 0.0) * row.total;
            let mut run = 0usize;
            let mut within = 0.0f32;
            for thread in 0..THREADS {
                if left >= 0.0 && masses[thread] > 0.0 {
                    run = thread;
                    within = left;
                    left -= masses[thread];
                }
            }
            let mut token = 0usize;
            for next in run_start(logits, run)..run_start(logits, run + 1) {
                let exponent = log_weight(logits, &row, next);
                let mass = select(greedy, f32::cast_from(exponent == 0.0), f32::exp(exponent));
                if within >= 0.0 && mass > 0.0 {
                    token = next;
                    within -= mass;
                }
            }
            out[2 * CUBE_POS] = token as f32;
            out[2 * CUBE_POS + 1] = log_weight(logits, &row, token) - f32::ln(row.total);
        }
    }
}

#[cube(launch)]
fn score_picks(
    logits: &Tensor<f32>,
    inv_temperature: &Tensor<f32>,
    starts: &Tensor<u32>,
    tokens: &Tensor<u32>,
    scores: &mut Tensor<f32>,
    probabilities: &mut Tensor<f32>,
) {
    if CUBE_POS < logits.shape(0) {
        let (row, width) =
            (row_softmax(logits, CUBE_POS, inv_temperature[CUBE_POS]), logits.shape(1));
        let entropy = f32::ln(row.total) - combine(row.own_moment, THREADS, false) / row.total;
        for token in range_stepped(UNIT_POS as usize, width, THREADS) {
            let weight = f32::exp(log_weight(logits, &row, token));
            probabilities[CUBE_POS * width + token] = weight / row.total;
        }
        let (from, to) = (starts[CUBE_POS] as usize, starts[CUBE_POS + 1] as usize);
        for pick in range_stepped(from + UNIT_POS as usize, to, THREADS) {
            scores[2 * pick] = log_weight(logits, &row, tokens[pick] as usize) - f32::ln(row.total);
            scores[2 * pick + 1] = entropy;
        }
    }
}

#[cube(launch)]
fn score_picks_backward(
    probabilities: &Tensor<f32>,
    row_factors: &Tensor<f32>,
    starts: &Tensor<u32>,
    tokens: &Tensor<u32>,
    pick_terms: &Tensor<f32>,
    out: &mut Tensor<f32>,
) {
    let index = element();
    if index < out.len() {
        let (row, token) = (index / out.shape(1), index % out.shape(1));
        let mut gradient = probabilities[row * probabilities.stride(0) + token] * row_factors[row];
        for pick in starts[row] as usize..starts[row + 1] as usize {
            if tokens[pick] as usize == token {
                gradient += pick_terms[pick];
            }
        }
        out[index] = gradient;
    }
}
