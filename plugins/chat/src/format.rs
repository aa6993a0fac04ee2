//! Meets what a program demands of a reply's form, as far as that can be done without constraining
//! the sampler: by asking for it in words, and by trimming the reply.

use std::borrow::Cow;

use inoculate_core::chat::{JsonFormat, Prompt, Reply, Speaker, ToolChoice, Turn};

/// `prompt` with its demands in the system turn, and with only the tools that may be called.
pub fn in_words(prompt: &Prompt) -> Cow<'_, Prompt> {
    let Some(format) = &prompt.format else { return Cow::Borrowed(prompt) };
    let mut prompt = prompt.clone();
    let mut demands = Vec::new();
    match &format.tool {
        ToolChoice::None => prompt.tools.clear(),
        ToolChoice::Required => demands.push("Reply by calling a tool.".into()),
        ToolChoice::Named(name) => {
            prompt.tools.retain(|tool| tool.name == *name);
            demands.push(format!("Reply by calling the tool {name}."));
        }
        _ => {}
    }
    demands.extend(format.json.iter().map(|json| match json {
        JsonFormat::Schema { schema, .. } => {
            format!("Give your answer only as JSON that fits this schema: {schema}")
        }
        _ => "Give your answer only as a JSON object.".into(),
    }));
    for demand in demands {
        match prompt.turns.first_mut().filter(|turn| turn.speaker == Speaker::System) {
            Some(role) => role.text = format!("{}\n\n{demand}", role.text),
            None => prompt.turns.insert(0, Turn::new(Speaker::System, demand)),
        }
    }
    Cow::Owned(prompt)
}

/// Ends `reply` at a stop sequence or after its one call, and takes JSON out of its code fence.
pub fn trim(prompt: &Prompt, reply: &mut Reply) {
    let Some(format) = &prompt.format else { return };
    let text = &mut reply.content.text;
    let stops = format.stop.iter().filter(|stop| !stop.is_empty());
    if let Some((end, stop)) = stops.filter_map(|stop| Some((text.find(stop)?, stop))).min() {
        text.truncate(end);
        reply.content.stop = Some(stop.clone());
        reply.cut_off = false;
    }
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    if let Some(json) = fenced.filter(|_| format.json.is_some()) {
        *text = json.trim_start_matches("json").trim().to_owned();
    }
    if format.single_call {
        reply.content.calls.truncate(1);
    }
}
