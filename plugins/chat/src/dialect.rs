//! Learns how a model writes its replies by rendering small conversations with its template.
//!
//! Nothing here goes by a model's name, so a fine-tuned model with a borrowed template works too.

use inoculate_engine::chat::{Prompt, Speaker, ToolCall, ToolSchema, Turn};
use serde_json::{Map, json};

use crate::{
    ChatError, calls::CallFormat, escaper::ControlTokenEscaper, messages, tags::THINK,
    template::Template, vocabulary::Vocabulary,
};

const QUESTION: &str = "probe_question";
const ANSWER: &str = "probe_answer";
const TOOL: &str = "probe_tool";
const DESCRIPTION: &str = "probe_description";

/// How one model writes its replies.
pub(crate) struct Dialect {
    pub calls: CallFormat,
    pub thinking: Thinking,
    /// The control token that the template puts after a reply.
    pub end_of_turn: Option<u32>,
}

/// Whether a reply begins with a think block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thinking {
    /// Only if the model has reasoning to put in it.
    Optional,
    /// Always, even if it is empty.
    Always,
    /// The prompt has opened it already.
    Opened,
}

impl Dialect {
    pub fn probe(template: &Template, vocabulary: &Vocabulary) -> Result<Self, ChatError> {
        let question = Turn::new(Speaker::User, QUESTION);
        let mut prompt = Prompt::of([question]);
        let asked = render(template, &prompt, CallFormat::Fallback, true)?;
        prompt.turns.push(Turn::new(Speaker::Assistant, ANSWER));
        let answered = render(template, &prompt, CallFormat::Fallback, false)?;

        let (before, after) = (answered.split_once(ANSWER).filter(|_| asked.contains(QUESTION)))
            .ok_or_else(|| template.error("it leaves out what the messages say".into()))?;
        let thinking = if asked.trim_end().ends_with(THINK.open) {
            Thinking::Opened
        } else if before.strip_prefix(&asked).is_some_and(|rest| rest.contains(THINK.open)) {
            Thinking::Always
        } else {
            Thinking::Optional
        };
        let end_of_turn = vocabulary.leading_control(after.trim_start());
        Ok(Self {
            calls: own_format(template).unwrap_or(CallFormat::Fallback),
            thinking,
            end_of_turn,
        })
    }
}

/// The template's own call format, if it renders tools and their results, and writes calls in a
/// format that this crate can read.
fn own_format(template: &Template) -> Option<CallFormat> {
    let parameters = json!({"type": "object", "properties": {}, "required": []});
    let tool = ToolSchema::new(TOOL, DESCRIPTION, parameters);
    let calls = vec![ToolCall::Parsed { name: TOOL.into(), arguments: Map::new() }];
    let turns = vec![
        Turn::new(Speaker::User, QUESTION),
        Turn::new(Speaker::Assistant, "").calling(calls),
        Turn::new(Speaker::Tool, ANSWER),
    ];
    let prompt = Prompt::of(turns).offering([tool]);

    let packed = |text: &str| text.split_whitespace().collect::<String>();
    [CallFormat::Tagged, CallFormat::Bare].into_iter().find(|format| {
        let call = format.write("", &prompt.turns[1].calls, &ControlTokenEscaper::default());
        let rendered = packed(&render(template, &prompt, *format, true).unwrap_or_default());
        [DESCRIPTION, ANSWER, &packed(&call)].iter().all(|part| rendered.contains(part))
    })
}

fn render(
    template: &Template,
    prompt: &Prompt,
    format: CallFormat,
    add_generation_prompt: bool,
) -> Result<String, ChatError> {
    template.render(
        &messages::build(prompt, format, &ControlTokenEscaper::default()),
        add_generation_prompt,
    )
}
