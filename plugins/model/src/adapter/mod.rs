//! What is trained: a pair of thin LoRA matrices beside every linear layer of every block, or else
//! a copy of all the weights.

mod format;
mod merge;
mod peft;
mod settings;
mod values;
mod weights;
mod whole;

pub use self::format::name_base;
pub use self::merge::copy_companions;
pub use self::settings::LoraSettings;
pub(crate) use self::values::Resident;
pub use self::weights::Adapter;
