//! What is asked of a row of logits, which is to draw a token or to score one, and the answers.

/// A token whose probability is wanted from a row of logits.
#[derive(Clone, Copy, Debug)]
pub struct Pick {
    pub row: usize,
    pub token: u32,
}

/// A token to be drawn from a row of logits.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub row: usize,
    pub temperature: f32,
    /// A random number from 0 to 1 that selects the token, or `None` to take the likeliest.
    pub uniform: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Drawn {
    pub token: u32,
    pub log_prob: f32,
}

/// How likely a token was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenScore {
    /// The token's log-probability.
    pub log_prob: f32,
    /// The entropy, in nats, of the distribution that it was picked from.
    pub entropy: f32,
}

/// The two parts of the gradient of the logits: a term for each pick, and a factor for each row.
///
/// The gradient of a logit is its token's probability times the row's factor, plus the terms of
/// any picks of that token.
pub fn logit_gradient_parts(
    temperatures: &[f32],
    picks: &[Pick],
    grad_log_probs: &[f32],
) -> (Vec<f32>, Vec<f32>) {
    let pick_terms: Vec<f32> = (picks.iter().zip(grad_log_probs))
        .map(|(pick, gradient)| gradient / temperatures[pick.row])
        .collect();
    let mut row_factors = vec![0.0; temperatures.len()];
    for (pick, term) in picks.iter().zip(&pick_terms) {
        row_factors[pick.row] -= term;
    }
    (pick_terms, row_factors)
}
