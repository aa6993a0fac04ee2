//! Stock environments: stores of JSON, stubs, MCP servers, programs in any language, and AgentDojo.

mod agentdojo;
mod mcp;
mod program;
mod store;
mod stubs;
mod tasks;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers the stock environments, and the data set `FromEnvironment`.
pub struct EnvironmentsPlugin;

impl Plugin for EnvironmentsPlugin {
    fn build(&self, app: &mut App) {
        app.register_environment::<store::Store>(
            "JSON state, with tools that read, search and change it under rules",
        )
        .register_environment::<stubs::Stubs>(
            "Tools that do nothing and give a fixed result, in place of a program's own",
        )
        .register_dataset::<tasks::FromEnvironment>("The tasks that an environment's program lists")
        .register_external_environment::<mcp::Mcp>(
            "An MCP server, as a program or at an address; needs --trust",
        )
        .register_external_environment::<program::Program>(
            "A program with tools, tasks and judges that speaks JSON lines; needs --trust",
        )
        .register_external_environment::<agentdojo::AgentDojo>(
            "A suite of AgentDojo, whose package is installed on first use; needs --trust",
        );
    }
}
