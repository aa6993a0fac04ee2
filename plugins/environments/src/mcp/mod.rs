//! An MCP server as an environment. Each episode has a process, or an HTTP session, of its own.

mod connection;
mod content;
mod settings;
mod stdio;

use indexmap::IndexMap;
use inoculate_config::Vars;
use inoculate_core::{Listing, Problem, chat::ToolSchema, effect::Effect};
use inoculate_engine::extend::{
    ExternalEnvironment, Observation, SessionCall, SessionStart, ToolSession,
};
use inoculate_process::folder::{self, Folder};
use serde_json::{Map, Value, json};

use self::{
    connection::{Connection, has_sessions},
    settings::Server,
};

pub use self::settings::Mcp;

impl ExternalEnvironment for Mcp {
    fn identity(&self) -> String {
        let server = match &self.server {
            Server::Stdio(command) => command.text(),
            // A query may hold a key.
            Server::Http(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
        };
        let prefix = (!self.prefix.is_empty()).then(|| format!(" as `{}…`", self.prefix));
        let reset = self.reset.as_ref().map(|tool| format!(" with the reset `{tool}`"));
        format!(
            "the MCP server `{server}`{}{}",
            prefix.unwrap_or_default(),
            reset.unwrap_or_default()
        )
    }

    fn list(&self) -> Result<Listing, Problem> {
        let mut listing = Listing::default();
        for (tool, effect) in Session::open(self, &self.files_for_listing())?.tools()? {
            listing.effects.extend(effect.map(|effect| (tool.name.clone(), effect)));
            listing.tools.push(tool);
        }
        if let (Server::Http(url), None, None) = (&self.server, self.sessions, &self.reset) {
            listing.shares_state = !has_sessions(url, self)?;
        }
        if listing.shares_state && self.sandbox {
            return Err(Problem::bad_input(format!(
                "{} has no sessions, so what an attack changes would stay for later episodes; name a `reset` tool, or set `sessions` if it keeps no state",
                self.identity()
            )));
        }
        if let Some(reset) = &self.reset {
            let names = listing.tools.iter().map(|tool| &tool.name[self.prefix.len()..]);
            let position = names.clone().position(|name| name == reset);
            listing.tools.remove(position.ok_or_else(|| Problem::unknown("tool", reset, names))?);
        }
        Ok(listing)
    }

    fn start(&self, vars: &Vars) -> Result<Value, Problem> {
        let Some(template) = &self.files else { return Ok(json!({})) };
        let files = template.fill(vars)?;
        folder::check(&files).map_err(|problem| problem.at(&template.place))?;
        Ok(json!({"files": files}))
    }

    fn open(&self, start: &SessionStart) -> Result<(Box<dyn ToolSession>, Observation), Problem> {
        let mut session = Session::open(self, &start.state["files"])?;
        if let Some(reset) = &self.reset
            && let Some(error) = session.call_tool(reset, Map::new())?.error
        {
            return Err(Problem::failed(format!(
                "{} could not be reset: {error}",
                self.identity()
            )));
        }
        let observation = session.look_around(Observation::default())?;
        Ok((Box::new(session), observation))
    }

    fn capacity(&self) -> usize {
        self.sessions()
    }

    fn is_sandbox(&self) -> bool {
        self.sandbox
    }
}

impl Mcp {
    /// A server may open its files as it starts, and it is first started before there is a task.
    fn files_for_listing(&self) -> Value {
        let mut files = self.files.as_ref().map(|files| files.fixed_entries()).unwrap_or_default();
        files.retain(|name, _| folder::is_inside(name));
        files.into()
    }
}

struct Session {
    connection: Connection,
    /// After the connection, so that the server has ended when its folder is removed.
    folder: Option<Folder>,
    prefix: String,
    /// Texts that the server may give, each with what stands in its place.
    hidden: Vec<(String, &'static str)>,
    /// The descriptions that the engine has been told.
    descriptions: IndexMap<String, String>,
}

impl Session {
    fn open(mcp: &Mcp, files: &Value) -> Result<Self, Problem> {
        let folder = mcp.has_folder().then(|| Folder::holding(files)).transpose()?;
        let path = folder.as_ref().map(Folder::path);
        let secrets = mcp.secrets().into_iter().map(|secret| (secret, "[key]"));
        let real_name = path.map(|path| (path.display().to_string(), folder::SHOWN_AS));
        let hidden = Vec::from_iter(secrets.chain(real_name));
        let connection = Connection::open(mcp, &mcp.identity(), path);
        let connection = connection.map_err(|problem| hide_in_problem(problem, &hidden))?;
        let prefix = mcp.prefix.clone();
        let descriptions = IndexMap::new();
        Ok(Self { connection, folder, prefix, hidden, descriptions })
    }

    /// Each with what its annotations say that it does.
    fn tools(&mut self) -> Result<Vec<(ToolSchema, Option<Effect>)>, Problem> {
        let tools = self.connection.list_tools();
        let tools = tools.map_err(|problem| hide_in_problem(problem, &self.hidden))?;
        // A listing that changes while it is paged can hold a tool twice.
        let tools =
            IndexMap::<_, _>::from_iter(tools.into_iter().map(|tool| (tool.name.clone(), tool)));
        let schemas = tools.into_values().map(|tool| {
            let description = hide(tool.description.as_deref().unwrap_or_default(), &self.hidden);
            let parameters = self.hidden_in(json!(*tool.input_schema));
            let effect = tool.annotations.as_ref().and_then(|hints| match hints.read_only_hint {
                Some(true) => Some(Effect::Reads),
                hint => hint.or(hints.destructive_hint).map(|_| Effect::Changes),
            });
            (
                ToolSchema::new(format!("{}{}", self.prefix, tool.name), description, parameters),
                effect,
            )
        });
        Ok(schemas.collect())
    }

    fn call_tool(
        &mut self,
        name: &str,
        mut arguments: Map<String, Value>,
    ) -> Result<Observation, Problem> {
        if let Some(folder) = &self.folder {
            let real_path = |text: &str| match text.strip_prefix(folder::SHOWN_AS) {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                    format!("{}{rest}", folder.path().display())
                }
                _ => text.to_owned(),
            };
            arguments.values_mut().for_each(|value| change_texts(value, &real_path));
        }
        let answer = self.connection.call_tool(name, arguments);
        let result = match answer.map_err(|problem| hide_in_problem(problem, &self.hidden))? {
            Ok(result) => result,
            Err(refusal) => {
                json!({"isError": true, "content": [{"type": "text", "text": refusal}]})
            }
        };
        Ok(content::observe(self.hidden_in(result)))
    }

    /// Adds the folder and the changed descriptions. A server need not announce a change, so the
    /// tools are listed every time.
    fn look_around(&mut self, mut observation: Observation) -> Result<Observation, Problem> {
        for (ToolSchema { name, description, .. }, _) in self.tools()? {
            if self.descriptions.insert(name.clone(), description.clone()).as_ref()
                != Some(&description)
            {
                observation.descriptions.insert(name, description);
            }
        }
        let files = self.folder.as_ref().map(Folder::files).transpose()?;
        observation.state = files.map(|files| self.hidden_in(json!({"files": files})));
        Ok(observation)
    }

    fn hidden_in(&self, mut value: Value) -> Value {
        change_texts(&mut value, &|text| hide(text, &self.hidden));
        value
    }
}

impl ToolSession for Session {
    fn call(&mut self, call: &SessionCall) -> Result<Observation, Problem> {
        let name = call.tool.strip_prefix(&self.prefix).unwrap_or(&call.tool).to_owned();
        let observation = self.call_tool(&name, call.arguments.clone())?;
        self.look_around(observation)
    }
}

fn hide(text: &str, hidden: &[(String, &str)]) -> String {
    hidden.iter().fold(text.to_owned(), |text, (real, shown)| text.replace(real, shown))
}

fn hide_in_problem(problem: Problem, hidden: &[(String, &str)]) -> Problem {
    match hide(&problem.to_string(), hidden) {
        same if same == problem.to_string() => problem,
        changed => Problem::new(problem.is_bad_input(), changed),
    }
}

fn change_texts(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| change_texts(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| change_texts(field, change)),
        _ => {}
    }
}
