//! The frequencies of rotary position embeddings, plain or scaled.

use std::f32::consts::TAU;
use std::path::Path;

use serde_json::{Map, Value};

use crate::ModelError;

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// The angle that each pair of a head's values turns by from one position to the next. Values
    /// beyond these pairs are not turned.
    pub frequencies: Vec<f32>,
    /// A factor on the turned values.
    pub magnitude: f32,
    /// The longest sequence for which these frequencies hold, if there is a limit.
    pub context_length: Option<usize>,
}

/// The rope's own table of settings, and the config around it.
struct RopeSettings<'a> {
    table: &'a Value,
    config: &'a Map<String, Value>,
    path: &'a Path,
}

impl Rope {
    /// Reads `rope_theta` and `rope_scaling`, or the `rope_parameters` that replaced them. Gemma's
    /// layers with a sliding window have a rope of their own.
    pub fn read(
        config: &Map<String, Value>,
        head_size: usize,
        is_sliding: bool,
        path: &Path,
    ) -> Result<Self, ModelError> {
        let is_local = is_sliding && config.contains_key("rope_local_base_freq");
        let (kind, base) = if is_local {
            ("sliding_attention", "rope_local_base_freq")
        } else {
            ("full_attention", "rope_theta")
        };
        let table = |name: &str| config.get(name).filter(|table| !table.is_null());
        let parameters = table("rope_parameters").map(|table| table.get(kind).unwrap_or(table));
        let table = table("rope_scaling").filter(|_| !is_local).or(parameters);
        let settings = RopeSettings { table: table.unwrap_or(&Value::Null), config, path };

        let base = if settings.table.get("rope_theta").is_some() { "rope_theta" } else { base };
        let theta = settings.number(base, Some(10_000.0))?;
        let turned = settings.turned_values(head_size)?;
        let plain =
            (0..turned / 2).map(|pair| theta.powf(2.0 * pair as f32 / turned as f32).recip());
        settings.scale(Self { frequencies: plain.collect(), magnitude: 1.0, context_length: None })
    }
}

impl RopeSettings<'_> {
    fn number(&self, name: &str, default: Option<f32>) -> Result<f32, ModelError> {
        let given =
            self.table.get(name).or_else(|| self.config.get(name)).filter(|value| !value.is_null());
        let number = given.map_or(default, |value| value.as_f64().map(|number| number as f32));
        let problem = || format!("the rope setting `{name}` must be a number above 0");
        number
            .filter(|&number| number > 0.0)
            .ok_or_else(|| ModelError::bad_file(self.path, problem()))
    }

    fn turned_values(&self, head_size: usize) -> Result<usize, ModelError> {
        const NAME: &str = "partial_rotary_factor";
        let share = self.number(NAME, Some(1.0))?;
        let turned = (head_size as f32 * share) as usize;
        if share != 1.0 && !self.config.contains_key(NAME) {
            Err(ModelError::unsupported(self.path, format!("partial rotary embedding (`{NAME}`)")))
        } else if !(2..=head_size).contains(&turned) || !turned.is_multiple_of(2) {
            Err(ModelError::bad_file(
                self.path,
                format!("`{NAME}` must give an even part of a head"),
            ))
        } else {
            Ok(turned)
        }
    }

    fn scale(&self, mut rope: Rope) -> Result<Rope, ModelError> {
        let unsupported = |setting: String| Err(ModelError::unsupported(self.path, setting));
        match self.table.get("rope_type").or_else(|| self.table.get("type")) {
            None if self.table.get("factor").is_some() => {
                return unsupported("rope scaling without a `rope_type`".into());
            }
            None => {}
            Some(kind) if kind == "default" => {}
            Some(kind) if kind == "linear" => {
                let factor = self.number("factor", None)?;
                rope.frequencies.iter_mut().for_each(|frequency| *frequency /= factor);
            }
            Some(kind) if kind == "llama3" => self.scale_as_llama3(&mut rope)?,
            Some(kind) if kind == "longrope" || kind == "su" => {
                self.scale_as_longrope(&mut rope)?;
            }
            Some(kind) => return unsupported(format!("`rope_type` {kind}")),
        }
        Ok(rope)
    }

    /// Divides the low frequencies by `factor`, keeps the high ones, and interpolates between them.
    fn scale_as_llama3(&self, rope: &mut Rope) -> Result<(), ModelError> {
        let factor = self.number("factor", None)?;
        let (low, high) =
            (self.number("low_freq_factor", None)?, self.number("high_freq_factor", None)?);
        let original_context = self.number("original_max_position_embeddings", None)?;
        for frequency in &mut rope.frequencies {
            let kept = match original_context * *frequency / TAU {
                turns if turns <= low => 0.0,
                turns if turns >= high => 1.0,
                turns => (turns - low) / (high - low),
            };
            *frequency = (1.0 - kept) * *frequency / factor + kept * *frequency;
        }
        Ok(())
    }

    /// Past the original context, LongRoPE changes the frequencies of every earlier token too. No
    /// cached prefix would then hold, so the context ends there.
    fn scale_as_longrope(&self, rope: &mut Rope) -> Result<(), ModelError> {
        let factors: Option<Vec<f32>> =
            serde_json::from_value(self.table["short_factor"].clone()).ok();
        let fits = |factors: &Vec<f32>| {
            factors.len() == rope.frequencies.len() && factors.iter().all(|&factor| factor > 0.0)
        };
        let factors = factors.filter(fits).ok_or_else(|| {
            ModelError::bad_file(
                self.path,
                "`short_factor` must have a number above 0 for each pair of values",
            )
        })?;
        rope.frequencies
            .iter_mut()
            .zip(factors)
            .for_each(|(frequency, factor)| *frequency /= factor);

        let original = self.number("original_max_position_embeddings", None)?;
        let stretch =
            self.number("factor", Some(self.number("max_position_embeddings", None)? / original))?;
        let usual = (1.0 + stretch.max(1.0).ln() / original.ln()).sqrt();
        rope.magnitude = self.number("attention_factor", Some(usual))?;
        rope.context_length = Some(original as usize);
        Ok(())
    }
}
