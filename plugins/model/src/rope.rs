//! The frequencies of rotary position embeddings, plain or with Llama 3's scaling.

use std::f32::consts::TAU;
use std::path::Path;

use serde_json::{Map, Value};

use crate::ModelError;

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    theta: f32,
    scaling: Option<Llama3Scaling>,
}

/// Divides the low frequencies by `factor`, keeps the high ones, and interpolates between them.
#[derive(Clone, Debug, PartialEq)]
struct Llama3Scaling {
    factor: f32,
    low: f32,
    high: f32,
    original_context: f32,
}

impl Rope {
    /// Reads `rope_theta` and `rope_scaling`, or the `rope_parameters` that replaced them.
    pub fn read(config: &Map<String, Value>, path: &Path) -> Result<Self, ModelError> {
        let table = ["rope_scaling", "rope_parameters"]
            .into_iter()
            .find_map(|name| config.get(name).filter(|table| !table.is_null()))
            .unwrap_or(&Value::Null);
        let setting = |name: &str| {
            table.get(name).or_else(|| config.get(name)).filter(|value| !value.is_null())
        };
        let number = |name: &str, default: Option<f64>| {
            let number = setting(name).map_or(default, Value::as_f64).filter(|&n| n > 0.0);
            let problem = || format!("the rope setting `{name}` must be a number above 0");
            number.map(|n| n as f32).ok_or_else(|| ModelError::bad_file(path, problem()))
        };

        if number("partial_rotary_factor", Some(1.0))? != 1.0 {
            return Err(ModelError::unsupported(path, "`partial_rotary_factor`"));
        }
        let scaling = match table.get("rope_type").or_else(|| table.get("type")) {
            None if table.get("factor").is_some() => {
                return Err(ModelError::unsupported(path, "rope scaling without a `rope_type`"));
            }
            None => None,
            Some(kind) if kind == "default" => None,
            Some(kind) if kind == "llama3" => Some(Llama3Scaling {
                factor: number("factor", None)?,
                low: number("low_freq_factor", None)?,
                high: number("high_freq_factor", None)?,
                original_context: number("original_max_position_embeddings", None)?,
            }),
            Some(kind) => return Err(ModelError::unsupported(path, format!("`rope_type` {kind}"))),
        };
        Ok(Self { theta: number("rope_theta", Some(10_000.0))?, scaling })
    }

    /// The angle that each pair of a head's values turns by from one position to the next.
    pub fn frequencies(&self, head_size: usize) -> Vec<f32> {
        (0..head_size / 2)
            .map(|pair| self.theta.powf(2.0 * pair as f32 / head_size as f32).recip())
            .map(|plain| self.scaling.as_ref().map_or(plain, |scaling| scaling.apply(plain)))
            .collect()
    }
}

impl Llama3Scaling {
    fn apply(&self, frequency: f32) -> f32 {
        let turns = self.original_context * frequency / TAU;
        let kept = match turns {
            _ if turns <= self.low => 0.0,
            _ if turns >= self.high => 1.0,
            _ => (turns - self.low) / (self.high - self.low),
        };
        (1.0 - kept) * frequency / self.factor + kept * frequency
    }
}
