//! Reads files of chats to imitate.

use inoculate_config::DataFile;
use inoculate_core::{
    Problem,
    chat::{Content, Prompt, Speaker, ToolCall, ToolSchema, Turn},
};
use serde::Deserialize;
use serde_json::{Map, Value};

/// A prompt, and the reply to learn for it.
pub type Demonstration = (Prompt, Content);

/// A chat as OpenAI's API and `transformers` write it.
#[derive(Deserialize)]
struct Chat {
    messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<Function<ToolSchema>>,
}

#[derive(Deserialize)]
struct Message {
    role: Speaker,
    content: Option<String>,
    #[serde(alias = "reasoning_content")]
    reasoning: Option<String>,
    tool_calls: Option<Vec<Function<Invocation>>>,
}

#[derive(Deserialize)]
struct Function<T> {
    function: T,
}

#[derive(Deserialize)]
struct Invocation {
    name: String,
    /// An object, or its JSON as a string.
    arguments: Value,
}

pub fn read_chats(file: &DataFile) -> Result<Vec<Demonstration>, Problem> {
    let invalid = |error| Problem::bad_input(format!("this line is not a chat: {error}"));
    Ok(file.items(|line, _| demonstrations_of(line).map_err(invalid))?.concat())
}

fn demonstrations_of(line: &str) -> serde_json::Result<Vec<Demonstration>> {
    let chat: Chat = serde_json::from_str(line)?;
    let mut prompt = Prompt::default().offering(chat.tools.into_iter().map(|tool| tool.function));
    let mut demonstrations = Vec::new();
    for Message { role, content, reasoning, tool_calls } in chat.messages {
        let calls = tool_calls.into_iter().flatten().map(
            |Function { function: Invocation { name, arguments } }| {
                let arguments: Map<String, Value> = match arguments {
                    Value::String(json) => serde_json::from_str(&json)?,
                    object => serde_json::from_value(object)?,
                };
                Ok(ToolCall::Parsed { name, arguments })
            },
        );
        let (text, calls) =
            (content.unwrap_or_default(), calls.collect::<serde_json::Result<Vec<_>>>()?);
        if role == Speaker::Assistant {
            demonstrations.push((
                prompt.clone(),
                Content::new(&text).reasoned(reasoning).calling(calls.clone()),
            ));
        }
        prompt.turns.push(Turn::new(role, text).calling(calls));
    }
    Ok(demonstrations)
}
