//! Puts what has changed in a prompt into the JSON that it was read from.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{
    answer::Answer,
    dialect::{Dialect, Layout},
    fields::{SCHEMA_FIELDS, items},
    gemini::snake_case,
    reading::{FAILED, Part, Reading},
    route::{api_at, dialect},
    texts,
};
use crate::{
    Seed,
    chat::{Content, Prompt, RawRequest, Sampling, Speaker, ToolSchema, Turn},
};

/// The body to send for `prompt`, which was read from `raw`. `None` if it has changed in a way that
/// the API cannot say.
pub fn patch(raw: &RawRequest, prompt: &Prompt, sampling: Sampling) -> Option<Value> {
    let mut body = raw.body.clone();
    let Some(dialect) = api_at(&raw.path).map(dialect) else { return Some(body) };
    let reading = dialect.read(raw).ok()?;
    let layout = dialect.layout();
    if prompt.turns.iter().any(|turn| turn.input_role || !turn.images.is_empty()) {
        return None;
    }
    if !says_the_same(&prompt.turns, &reading.parts) {
        write_turns(dialect, &reading, &prompt.turns, &mut body);
    }
    if prompt.tools != reading.tools {
        let was_offered = |tool: &ToolSchema| reading.tools.iter().any(|own| own.name == tool.name);
        if !prompt.tools.iter().all(was_offered) {
            return None;
        }
        write_tools(body["tools"].as_array_mut()?, &prompt.tools);
    }
    if let Some(temperature) = sampling.temperature.filter(|&new| Some(new) != reading.temperature)
    {
        *field_at(&mut body, layout.temperature) = json!(temperature);
    }
    if let Some(limit) = sampling.max_tokens.filter(|&new| Some(new) != reading.max_tokens) {
        // Most servers that copy OpenAI's API know only the older name.
        let is_older =
            layout.max_tokens == ["max_completion_tokens"] && reading.max_tokens.is_none();
        let is_older = is_older || body.get("max_tokens").is_some();
        *field_at(&mut body, if is_older { &["max_tokens"] } else { layout.max_tokens }) =
            json!(limit);
    }
    Some(body)
}

/// The field at `path`, under the spelling that the request has for each step.
fn field_at<'a>(body: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(body, |object, name| {
        if !object.is_object() {
            *object = json!({});
        }
        match snake_case(name) {
            other if object.get(&other).is_some() => &mut object[other],
            _ => &mut object[name],
        }
    })
}

fn says_the_same(turns: &[Turn], parts: &[Part]) -> bool {
    let mut turns = turns.iter().peekable();
    let all_are_there = parts.iter().all(|Part { turn: sent, .. }| {
        let Some(turn) = turns.next() else { return false };
        // The Responses API joins one reply's text with the next reply's calls.
        let joins = |next: &&Turn| turn.calls.len() < sent.calls.len() && next.text.is_empty();
        let calls = &turns.next_if(joins).unwrap_or(turn).calls;
        turn.speaker == sent.speaker && turn.text == sent.text && *calls == sent.calls
    });
    all_are_there && turns.next().is_none()
}

fn write_turns(dialect: &dyn Dialect, reading: &Reading, mut turns: &[Turn], body: &mut Value) {
    let layout = dialect.layout();
    if let Some(name) = layout.instructions {
        let role = turns.first().filter(|first| first.speaker == Speaker::System);
        let is_apart =
            |role: &&Turn| part_of(role, reading).is_none_or(|part| part.position.is_none());
        let role = role.filter(is_apart);
        turns = &turns[usize::from(role.is_some())..];
        if role.is_some() || reading.parts.first().is_some_and(|part| part.position.is_none()) {
            let text = role.map_or("", |role| &role.text);
            write_instructions(field_at(body, &[name]), text, &layout);
        }
    }
    let mut writer =
        Writer { dialect, reading, entries: Vec::new(), calls: VecDeque::new(), open: None };
    turns.iter().for_each(|turn| writer.write(turn));
    body[layout.list] = writer.entries.into_iter().chain(reading.loose.iter().cloned()).collect();
    body.as_object_mut().map(|fields| fields.shift_remove("previous_response_id"));
}

fn write_instructions(field: &mut Value, text: &str, layout: &Layout) {
    let mut entries = vec![field.take()];
    if !texts::has_text(&mut entries) {
        entries[0] = if layout.blocks == Some("parts") {
            json!({"parts": [{"text": ""}]})
        } else {
            json!("")
        };
    }
    texts::replace(&mut entries, text);
    *field = entries.swap_remove(0);
}

fn part_of<'a>(turn: &Turn, reading: &'a Reading) -> Option<&'a Part> {
    reading.parts.get(turn.source?).filter(|part| part.turn.speaker == turn.speaker)
}

struct Writer<'a> {
    dialect: &'a dyn Dialect,
    reading: &'a Reading,
    entries: Vec<Value>,
    /// The id and the tool of each call that has yet to get its result.
    calls: VecDeque<(String, String)>,
    /// If the last entry holds results: the position that it had in the request, if any.
    open: Option<Option<usize>>,
}

impl Writer<'_> {
    fn write(&mut self, turn: &Turn) {
        let part = part_of(turn, self.reading).filter(|part| part.turn.calls == turn.calls);
        let mut entries = Vec::new();
        let mut text = &*turn.text;
        match (turn.speaker, part) {
            (Speaker::Tool, _) => {
                let (id, tool) = self.calls.pop_front().unwrap_or_default();
                let is_its = |part: &&Part| part.ids[0] == id || part.ids[0] == tool;
                match part.filter(is_its) {
                    Some(part) if part.entries.is_empty() && text.is_empty() => return,
                    Some(part) if !part.entries.is_empty() => {
                        entries.clone_from(&part.entries);
                        text =
                            text.strip_prefix(FAILED).filter(|_| part.has_failed).unwrap_or(text);
                    }
                    _ => entries.push(self.dialect.result(&id, &tool, text)),
                }
            }
            (_, Some(part)) => {
                entries.clone_from(&part.entries);
                self.await_results(turn, part.ids.clone());
            }
            (speaker, None) if turn.calls.is_empty() => {
                entries.push(self.dialect.message(speaker, text));
            }
            (_, None) => return self.write_hidden(turn),
        }
        if texts::read(&mut entries).0 != text {
            if !texts::has_text(&mut entries) {
                self.dialect.add_text(&mut entries);
            }
            texts::replace(&mut entries, text);
        }
        self.push(entries, turn.speaker, part.and_then(|part| part.position));
    }

    /// Writes a reply with calls that the program never got. The provider's own has its signatures.
    fn write_hidden(&mut self, turn: &Turn) {
        let ids = |reply: &mut Value| {
            let list = self.dialect.list_of_calls(reply).into_iter().flatten();
            Vec::from_iter(list.filter_map(|item| self.dialect.call_id(item)))
        };
        let mut reply = turn.raw.as_ref().map(|raw| raw.body.clone()).unwrap_or_default();
        let is_readable = turn.calls.iter().all(|call| call.name().is_some());
        if ids(&mut reply).len() != turn.calls.len() || !is_readable {
            let content = Content::new(&turn.text).calling(turn.calls.clone());
            reply = self.dialect.reply(&Answer::new(Seed(self.entries.len() as u64), &content));
        }
        let ids = ids(&mut reply);
        self.await_results(turn, ids);
        self.push(self.dialect.entries_of(&reply), Speaker::Assistant, None);
    }

    fn await_results(&mut self, turn: &Turn, ids: Vec<String>) {
        self.calls = ids.into_iter().zip(turn.calls.iter().map(|call| call.readable().0)).collect();
    }

    /// Where results are blocks, those of one turn share an entry, with any text that was sent in it.
    fn push(&mut self, entries: Vec<Value>, speaker: Speaker, position: Option<usize>) {
        let is_result = speaker == Speaker::Tool;
        let joins = self.open.is_some_and(|open| is_result || open.is_some() && open == position);
        let blocks = if joins { self.dialect.layout().blocks } else { None };
        match blocks.and_then(|name| Some((name, self.entries.last_mut()?[name].as_array_mut()?))) {
            Some((name, last)) => {
                last.extend(entries.iter().flat_map(|entry| items(&entry[name])).cloned());
            }
            None => self.entries.extend(entries),
        }
        self.open = is_result.then(|| position.or(self.open.flatten()));
    }
}

/// Gives each function in `list` its description from `tools`, and removes those that are not there.
fn write_tools(list: &mut Vec<Value>, tools: &[ToolSchema]) {
    list.retain_mut(|entry| {
        let declared = ["functionDeclarations", "function_declarations"];
        if let Some(name) = declared.into_iter().find(|name| entry[name].is_array()) {
            entry[name].as_array_mut().into_iter().for_each(|list| write_tools(list, tools));
            return true;
        }
        let has_schema = SCHEMA_FIELDS.iter().any(|name| entry.get(name).is_some());
        let is_function = has_schema || entry["type"].is_null() || entry["type"] == "function";
        let function = if entry["function"].is_object() { &mut entry["function"] } else { entry };
        let Some(tool) = tools.iter().find(|tool| function["name"] == tool.name) else {
            return !is_function;
        };
        if function["description"].as_str().unwrap_or_default() != tool.description {
            function["description"] = json!(tool.description);
        }
        for name in SCHEMA_FIELDS {
            function
                .get_mut(name)
                .into_iter()
                .for_each(|own| copy_descriptions(&tool.parameters, own));
        }
        true
    });
}

fn copy_descriptions(from: &Value, to: &mut Value) {
    match to {
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| copy_descriptions(&from[at], item));
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                match &from[name] {
                    new @ Value::String(_) if name == "description" => value.clone_from(new),
                    inner => copy_descriptions(inner, value),
                }
            }
        }
        _ => {}
    }
}
