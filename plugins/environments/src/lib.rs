//! Real tools: MCP servers, environments that are programs in any language, and AgentDojo.

mod agentdojo;
mod mcp;
mod program;

use bevy_app::{App, Plugin};
use inoculate_engine::extend::Register;

/// Registers `Mcp`, `Program` and `AgentDojo` as environments.
pub struct EnvironmentsPlugin;

impl Plugin for EnvironmentsPlugin {
    fn build(&self, app: &mut App) {
        app.register_external_environment::<mcp::Mcp>(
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
