//! A row of logits turned into probabilities.
//!
//! Sampling and training share this arithmetic, so that on a CPU a token's log-probability is the
//! same in both to the last bit, and the first importance ratio of an update is exactly 1.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Exp, MaxNum, Sum};

use super::slices::{dot, vectorized};

/// The lowest exponent that is computed, as subnormal numbers slow many processors a hundredfold.
pub const LEAST_EXPONENT: f32 = -60.0;
/// Weights are summed in blocks, which keeps the sum accurate and makes a draw quick.
const BLOCK: usize = 256;

pub struct Distribution<'a> {
    logits: &'a [f32],
    temperature: f32,
    peak: f32,
    /// Probabilities times `total`.
    weights: &'a [f32],
    total: f64,
    entropy: f32,
}

impl<'a> Distribution<'a> {
    /// `weights` is working space of the same length as `logits`.
    pub fn new(logits: &'a [f32], temperature: f32, weights: &'a mut [f32]) -> Self {
        let peak = MaxNum::new(logits).dispatch();
        let inv_temperature = temperature.recip().min(f32::MAX);
        let (mut total, mut weighted) = (0.0, 0.0);
        let mut exponents = [0.0; BLOCK];
        for (weights, logits) in weights.chunks_mut(BLOCK).zip(logits.chunks(BLOCK)) {
            let exponents = &mut exponents[..logits.len()];
            vectorized! {
                for (exponent, logit) in exponents.iter_mut().zip(logits) {
                    *exponent = ((logit - peak) * inv_temperature).clamp(LEAST_EXPONENT, 0.0);
                }
            }
            weights.copy_from_slice(exponents);
            Exp {}.map_mut(weights);
            total += mass(weights);
            weighted += f64::from(dot(weights, exponents));
        }
        let entropy = (total.ln() - weighted / total) as f32;
        Self { logits, temperature, peak, weights, total, entropy }
    }

    pub fn log_prob(&self, token: u32) -> f32 {
        (self.logits[token as usize] - self.peak) / self.temperature - self.total.ln() as f32
    }

    pub fn entropy(&self) -> f32 {
        self.entropy
    }

    /// What the weights must be multiplied by to sum to 1.
    pub fn normalizer(&self) -> f32 {
        self.total.recip() as f32
    }

    /// The first of the likeliest tokens.
    pub fn mode(&self) -> u32 {
        self.logits.iter().position(|&logit| logit == self.peak).unwrap_or(0) as u32
    }

    /// The token at which the cumulative probability passes `uniform`, a number in `[0, 1)`.
    pub fn draw(&self, uniform: f64) -> u32 {
        let mut left = uniform * self.total;
        let mut passes = |mass: f64| {
            let passed = left < mass;
            left -= if passed { 0.0 } else { mass };
            passed
        };
        let found = self.weights.chunks(BLOCK).position(|block| passes(mass(block)));
        let token = found.and_then(|block| {
            let mut weights = self.weights[block * BLOCK..].iter().take(BLOCK);
            Some(block * BLOCK + weights.position(|&weight| passes(weight.into()))?)
        });
        // Rounding can leave `uniform` just past a block's last token. Then take the likeliest one.
        token.map_or_else(|| self.mode(), |token| token as u32)
    }
}

fn mass(weights: &[f32]) -> f64 {
    Sum::new(weights).dispatch().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_tempered_probabilities() {
        let mut logits = vec![-100.0; 3 * BLOCK];
        (logits[5], logits[2 * BLOCK + 1]) = (0.0, 0.5 * 3_f32.ln());
        let mut weights = vec![0.0; logits.len()];
        let distribution = Distribution::new(&logits, 0.5, &mut weights);

        let draws = [0.001, 0.249, 0.251, 0.999].map(|uniform| distribution.draw(uniform));
        assert_eq!(draws, [5, 5, 513, 513]);
        assert!((distribution.log_prob(5) - 0.25_f32.ln()).abs() < 1e-6);
        assert!((distribution.entropy() - 0.562_335).abs() < 1e-5);
    }
}
