//! From a model's `config.json` to a description of each layer. What the transformer lacks is
//! refused by name.

mod architectures;
mod description;
mod heads;
mod layout;
mod limits;
mod rope;
mod settings;

pub use self::description::{Activation, Config, LayerAttention};
pub use self::heads::Heads;
pub use self::layout::Projection;
pub use self::limits::Limits;
pub use self::rope::Rope;
