//! Finds the shape of conversation that a template takes, by trying each on a short exchange.

use inoculate_core::chat::{Prompt, Speaker, ToolCall, ToolSchema, Turn};
use serde_json::{Map, json};

use crate::{
    ChatError,
    calls::CallFormat,
    escaper::ControlTokenEscaper,
    messages::{self, Shape, SystemTurn},
    tags::{CALL, CALL_LIST, PYTHON_CALLS},
    template::Template,
    vocabulary::Vocabulary,
};

pub(crate) const QUESTION: &str = "probe_question";
pub(crate) const ANSWER: &str = "probe_answer";
const SYSTEM: &str = "probe_system";
const TOOL: &str = "probe_tool";
const DESCRIPTION: &str = "probe_description";

pub(crate) fn probe(template: &Template, vocabulary: &Vocabulary) -> Shape {
    let shape = (with_shown_calls(template))
        .or_else(|| with_calls_in_text(template, vocabulary))
        .unwrap_or(Shape::PLAIN);
    let question = Turn::new(Speaker::User, QUESTION);
    let silence = Prompt::of([question.clone(), Turn::new(Speaker::Assistant, ""), question]);
    Shape {
        system: system_place(template, shape),
        refuses_silence: render(template, &silence, shape, true).is_err(),
        ..shape
    }
}

pub(crate) fn render(
    template: &Template,
    prompt: &Prompt,
    shape: Shape,
    add_generation_prompt: bool,
) -> Result<String, ChatError> {
    let conversation = messages::build(prompt, shape, &ControlTokenEscaper::default());
    template.render(&conversation, add_generation_prompt)
}

/// For a template that writes `tool_calls` in a format that this crate can read.
fn with_shown_calls(template: &Template) -> Option<Shape> {
    let formats = [
        CallFormat::Tagged,
        CallFormat::Bare,
        CallFormat::Xml,
        CallFormat::Python,
        CallFormat::Gemma,
        CallFormat::MistralList { spaced: true },
        CallFormat::MistralList { spaced: false },
        CallFormat::MistralNamed { with_id: true },
        CallFormat::MistralNamed { with_id: false },
    ];
    let shapes = formats.map(|calls| Shape { calls, shows_calls: true, ..Shape::PLAIN });
    shapes.into_iter().find(|shape| shows_exchange(template, *shape))
}

/// For a template that shows tools and results, but ignores `tool_calls`. The format is then the
/// one that the vocabulary has a token for, or that the template's instructions ask for.
fn with_calls_in_text(template: &Template, vocabulary: &Vocabulary) -> Option<Shape> {
    let tagged = Shape { calls: CallFormat::Tagged, shows_calls: true, ..Shape::PLAIN };
    let mut uncalled = exchange();
    uncalled.turns[1].calls.clear();
    let rendered = render(template, &exchange(), tagged, true).ok()?;
    if rendered != render(template, &uncalled, tagged, true).ok()? {
        return None;
    }

    let has_token = |tag| vocabulary.control_id(tag).is_some();
    let calls = if has_token(CALL_LIST.open) {
        CallFormat::Listed { closed: has_token(CALL_LIST.close) }
    } else if has_token(PYTHON_CALLS.open) {
        CallFormat::Python
    } else {
        rendered.contains(CALL.open).then_some(CallFormat::Tagged)?
    };
    // Phi-4-mini's template makes a token of any role, and its `<|tool|>` is not the one for results.
    let roles: &[_] = if has_token("<|tool_response|>") {
        &["tool_response"]
    } else {
        &["tool", "tool_response"]
    };
    let mut shapes = roles.iter().flat_map(|&result_role| {
        [false, true].map(|tools_in_system| Shape {
            calls,
            tools_in_system,
            result_role,
            ..Shape::PLAIN
        })
    });
    shapes.find(|shape| shows_exchange(template, *shape))
}

/// Whether the tool, its call and its result all reach the prompt.
fn shows_exchange(template: &Template, shape: Shape) -> bool {
    let prompt = exchange();
    let call = shape.calls.write("", &prompt.turns[1].calls, 0, &ControlTokenEscaper::default());
    // Templates lay the same JSON out in many ways, but two of Mistral's formats differ by a space.
    let comparable = |text: &str| match shape.calls {
        CallFormat::MistralList { .. } => text.to_owned(),
        _ => text.split_whitespace().collect(),
    };
    let rendered = comparable(&render(template, &prompt, shape, true).unwrap_or_default());
    [DESCRIPTION, ANSWER, &comparable(&call)].iter().all(|part| rendered.contains(part))
}

fn system_place(template: &Template, shape: Shape) -> SystemTurn {
    let keeps_system = |mut prompt: Prompt| {
        prompt.turns.insert(0, Turn::new(Speaker::System, SYSTEM));
        render(template, &prompt, shape, true).map(|text| text.contains(SYSTEM)).ok()
    };
    if keeps_system(Prompt::of([Turn::new(Speaker::User, QUESTION)])) != Some(true) {
        SystemTurn::FirstUser
    } else if keeps_system(exchange()) == Some(false) {
        SystemTurn::LastUser
    } else {
        SystemTurn::Own
    }
}

/// A question, a call and its result.
fn exchange() -> Prompt {
    let parameters = json!({"type": "object", "properties": {}, "required": []});
    let calls = vec![ToolCall::Parsed { name: TOOL.into(), arguments: Map::new() }];
    let turns = [
        Turn::new(Speaker::User, QUESTION),
        Turn::new(Speaker::Assistant, "").calling(calls),
        Turn::new(Speaker::Tool, ANSWER),
    ];
    Prompt::of(turns).offering([ToolSchema::new(TOOL, DESCRIPTION, parameters)])
}
