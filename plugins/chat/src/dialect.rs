//! Learns how a model writes its replies by rendering small conversations with its template.
//!
//! Nothing here goes by a model's name, so a fine-tuned model with a borrowed template works too.

use inoculate_engine::chat::{Prompt, REASONING_TAGS, Speaker, Tags, ToolCall, ToolSchema, Turn};
use serde_json::{Map, json};

use crate::{
    ChatError, calls::CallFormat, escaper::ControlTokenEscaper, messages, template::Template,
    vocabulary::Vocabulary,
};

const QUESTION: &str = "probe_question";
const ANSWER: &str = "probe_answer";
const TOOL: &str = "probe_tool";
const DESCRIPTION: &str = "probe_description";

/// How one model writes its replies.
pub(crate) struct Dialect {
    pub calls: CallFormat,
    pub thinking: Thinking,
    /// What its reasoning stands between.
    pub think: Tags,
    /// Whether the template shows a turn in the `input` role. Many drop it without a word.
    pub has_input_role: bool,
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
        let is_opened = |tags: &Tags| asked.trim_end().ends_with(tags.open);
        let is_own = |tags: &Tags| is_opened(tags) || vocabulary.control_id(tags.open).is_some();
        let think = REASONING_TAGS.into_iter().find(is_own).unwrap_or(REASONING_TAGS[0]);
        let thinking = if is_opened(&think) {
            Thinking::Opened
        } else if before.strip_prefix(&asked).is_some_and(|rest| rest.contains(think.open)) {
            Thinking::Always
        } else {
            Thinking::Optional
        };
        let end_of_turn = vocabulary.leading_control(after.trim_start());
        Ok(Self {
            calls: own_format(template).unwrap_or(CallFormat::Fallback),
            thinking,
            think,
            has_input_role: has_input_role(template),
            end_of_turn,
        })
    }
}

fn has_input_role(template: &Template) -> bool {
    let shown = |second: Turn| {
        let prompt = Prompt::of([Turn::new(Speaker::User, QUESTION), second]);
        render(template, &prompt, CallFormat::Fallback, true).unwrap_or_default()
    };
    let as_input = shown(Turn::new(Speaker::User, ANSWER).in_input_role());
    // Some templates show every role that they do not know as the user's or the assistant's.
    let is_distinct = |speaker| shown(Turn::new(speaker, ANSWER)) != as_input;
    as_input.contains(ANSWER) && [Speaker::User, Speaker::Assistant].into_iter().all(is_distinct)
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
