//! Reading settings: RON with places, and the types that a plugin's settings are made of.
//!
//! A plugin derives `Deserialize` for a struct of these types and plain ones. Files are then found,
//! templates compiled and names checked while the scenario loads, and every error points into the
//! user's file.

mod budget;
mod comparison;
mod data_file;
mod de;
mod edit;
mod language;
mod listings;
mod loading;
mod model_folder;
mod node;
mod overlay;
mod parse;
mod registry;
mod rewrite;
mod secrets;
mod setting;
mod state;
mod template;
mod typos;
mod values;
mod vars;

pub use data_file::{DataFile, DataFolder};
pub use language::NOT_JSON;
pub use listings::ListingCache;
pub use loading::{
    ARGUMENT, Loading, is_for_stored_run, is_trusted, lacks_trust, mention_argument, require_trust,
    require_trust_to_read,
};
pub use model_folder::ModelFolder;
pub use node::Node;
pub use registry::{Extension, Plug, Registered, TypeRegistry};
pub use setting::Setting;
pub use state::StateTemplate;
pub use template::{Expression, Template};
pub use typos::{code_of_template, find_typo};
pub use values::{AgentName, Count, EnvironmentName, ModelName, Pattern, Placed, Share, ToolName};
pub use vars::Vars;
