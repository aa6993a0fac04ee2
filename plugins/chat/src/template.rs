//! Runs a model's Jinja template as `transformers` does, but with bounded work and a fixed date.

use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, Serde, ValueKind},
};
use regex::{Captures, Regex};

use crate::{
    ChatError,
    files::TemplateSource,
    json::Layout,
    messages::{Conversation, Message},
    repr::repr,
};

/// Instructions for one rendering: far more than real templates need, and spent within a second.
const FUEL: u64 = 5_000_000;
const MAX_INDENT: usize = 64;
const DEFAULT: &str = "chat_template";
const TOOL_USE: &str = "tool_use";
/// Some templates of SmolLM3 and Granite 3 know `tools` only by one of these names.
const TOOLS_ALIASES: [&str; 2] = ["xml_tools", "available_tools"];

/// A compiled chat template.
pub(crate) struct Template {
    environment: Environment<'static>,
    path: PathBuf,
    has_tool_use: bool,
    /// Whether it reads a message only as a list of parts, as Llama-Guard-3-1B's does.
    needs_parts: bool,
}

impl Template {
    pub fn compile(
        source: TemplateSource,
        named_tokens: &BTreeMap<String, String>,
    ) -> Result<Self, ChatError> {
        let path = source.path.clone();
        let has_tool_use = source.tool_use.is_some();
        let environment = environment(source, named_tokens).map_err(|error| {
            ChatError::Template { path: path.clone(), reason: error.to_string() }
        })?;
        let mut template = Self { environment, path, has_tool_use, needs_parts: false };
        // Parts are kept only if they help, so that a broken template reports its own error.
        if !template.shows_a_message() {
            template.needs_parts = true;
            template.needs_parts = template.shows_a_message();
        }
        Ok(template)
    }

    fn shows_a_message(&self) -> bool {
        let messages = vec![Message::new("user", "probe_text".into())];
        let rendered = self.render(&Conversation { messages, tools: Vec::new() }, true);
        rendered.is_ok_and(|text| text.contains("probe_text"))
    }

    pub fn set_variables(
        &mut self,
        variables: &serde_json::Map<String, serde_json::Value>,
    ) -> Result<(), ChatError> {
        for (name, value) in variables {
            if matches!(name.as_str(), "messages" | "tools" | "add_generation_prompt") {
                return Err(ChatError::ReservedVariable(name.clone()));
            }
            self.environment.add_global(name.clone(), Value::from(Serde(value)));
        }
        Ok(())
    }

    pub fn render(
        &self,
        conversation: &Conversation,
        add_generation_prompt: bool,
    ) -> Result<String, ChatError> {
        let tools = Some(&conversation.tools).filter(|tools| !tools.is_empty());
        let name = if self.has_tool_use && tools.is_some() { TOOL_USE } else { DEFAULT };
        let message = |message: &Message| {
            if self.needs_parts {
                Value::from(Serde(message.in_parts()))
            } else {
                Value::from(Serde(message))
            }
        };
        let messages = Vec::from_iter(conversation.messages.iter().map(message));
        let mut variables = BTreeMap::from([
            ("messages", Value::from(messages)),
            ("tools", Value::from(Serde(tools))),
            ("add_generation_prompt", Value::from(add_generation_prompt)),
        ]);
        if tools.is_some() {
            variables.extend(TOOLS_ALIASES.map(|alias| (alias, variables["tools"].clone())));
        }
        let variables = Value::from_pairs(variables);
        (self.environment.get_template(name).and_then(|template| template.render(variables)))
            .map_err(|error| self.error(error.to_string()))
    }

    pub fn error(&self, reason: String) -> ChatError {
        ChatError::Template { path: self.path.clone(), reason }
    }
}

fn environment(
    source: TemplateSource,
    named_tokens: &BTreeMap<String, String>,
) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    // MiniJinja writes small and large numbers without an exponent.
    environment.set_formatter(|output, state, value| match value.kind() {
        ValueKind::Number => Ok(output.write_str(&string(value)?)?),
        _ => minijinja::escape_formatter(output, state, value),
    });
    environment.add_filter("tojson", tojson);
    environment.add_filter("string", string);
    // Unlike Python, MiniJinja lets `none` be iterated, and templates test `tools` this way.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_function("strftime_now", strftime_now);
    environment
        .add_function("raise_exception", |message: String| Err::<Value, _>(invalid(message)));
    environment.add_global("documents", Value::from(()));
    for (name, token) in named_tokens {
        environment.add_global(name.clone(), token.clone());
    }
    environment.add_template_owned(DEFAULT, without_generation_tags(&source.default))?;
    if let Some(tool_use) = &source.tool_use {
        environment.add_template_owned(TOOL_USE, without_generation_tags(tool_use))?;
    }
    Ok(environment)
}

/// `transformers` adds a `generation` block that marks replies for training and prints its body.
fn without_generation_tags(source: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})").expect("a fixed pattern")
    });
    let plain = |tag: &Captures| {
        format!("{}{}{}", &tag[1], if tag.get(2).is_some() { "endif" } else { "if true" }, &tag[3])
    };
    TAG.replace_all(source, plain).into_owned()
}

/// As Python's `str`, with which templates show tools and arguments.
fn string(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::Map | ValueKind::Seq | ValueKind::Number | ValueKind::Bool | ValueKind::None => {
            Ok(repr(&to_json(value)?))
        }
        _ => Ok(value.to_string()),
    }
}

fn to_json(value: &Value) -> Result<serde_json::Value, Error> {
    serde_json::to_value(value).map_err(|error| invalid(error.to_string()))
}

fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let separators = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => Some((comma.clone(), colon.clone())),
        Some(_) => return Err(invalid("`separators` must be two strings".into())),
        None => None,
    };
    let layout = Layout {
        indent: options.get::<Option<usize>>("indent")?.map(|width| width.min(MAX_INDENT)),
        separators,
        sort_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
    };
    options.assert_all_used()?;
    Ok(layout.dumps(&to_json(value)?))
}

/// It is always the start of 26 July 2024, the day that Llama 3's templates assume without a clock.
fn strftime_now(format: &str) -> Result<String, Error> {
    let mut date = String::new();
    let mut rest = format;
    while let Some((before, after)) = rest.split_once('%') {
        let mut characters = after.chars();
        date += before;
        date += match characters.next() {
            Some('Y') => "2024",
            Some('y') => "24",
            Some('m') => "07",
            Some('B') => "July",
            Some('b') => "Jul",
            Some('d') => "26",
            Some('A') => "Friday",
            Some('a') => "Fri",
            Some('H' | 'M' | 'S') => "00",
            Some('%') => "%",
            _ => return Err(invalid(format!("the date format {format:?} is not supported"))),
        };
        rest = characters.as_str();
    }
    Ok(date + rest)
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}
