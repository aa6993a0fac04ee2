//! An adapter's values, on the host or on a device.

use std::any::Any;
use std::sync::OnceLock;

use crate::ModelError;

/// Values that a device holds.
pub(crate) trait Resident: Any + Send + Sync {
    /// All of them, end to end.
    fn download(&self) -> Result<Vec<f32>, ModelError>;
}

/// At least one of the two places has them.
#[derive(Default)]
pub(super) struct Values {
    pub host: OnceLock<Vec<f32>>,
    pub resident: Option<Box<dyn Resident>>,
    /// Whether they are the base model's own weights, which its device then holds already.
    pub are_the_base: bool,
}

impl Values {
    pub fn new(values: Vec<f32>) -> Self {
        Self { host: values.into(), ..Self::default() }
    }

    pub fn on_host(&self) -> Result<&[f32], ModelError> {
        if let Some(values) = self.host.get() {
            return Ok(values);
        }
        // Outside the lock: a rayon thread that waits takes other work, which could need it too.
        let values = self.resident.as_ref().map(|values| values.download()).transpose()?;
        Ok(self.host.get_or_init(|| values.unwrap_or_default()))
    }
}
