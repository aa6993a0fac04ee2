//! Finds out whether this processor multiplies faster in bf16. Having the instructions does not say.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::dots;
use super::packed::Packed;
use super::product::{Product, View};
use super::strip::Format;

/// A product that stays in the caches, and takes some tens of microseconds.
const ROWS: usize = 24;
const SHAPE: [usize; 2] = [256, 128];
/// The best of so many tries counts, which a busy machine hardly changes.
const TRIES: usize = 24;
/// A smaller gain is not worth the rounding. The margin also keeps the choice the same every time.
const LEAST_GAIN: f64 = 1.3;

pub fn bf16_is_faster() -> bool {
    if !dots::available() {
        return false;
    }
    let weights = [Format::ColumnPairs, Format::DepthPairs]
        .map(|format| Packed::new(SHAPE, format, |_, _| 1.0));
    let (inputs, mut out) = (vec![1.0; ROWS * SHAPE[0]], vec![0.0; ROWS * SHAPE[1]]);
    let mut best = [Duration::MAX; 2];
    for _ in 0..TRIES {
        for (weights, best) in weights.iter().zip(&mut best) {
            let steps = weights.shape_in_steps()[0];
            let product = Product::packed(View::new(&inputs[..ROWS * steps], steps), weights);
            let start = Instant::now();
            product.write(black_box(&mut out));
            *best = start.elapsed().min(*best);
        }
    }
    let [in_f32, in_bf16] = best;
    in_f32 > in_bf16.mul_f64(LEAST_GAIN)
}
