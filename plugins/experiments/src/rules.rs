//! Learns rules from a run's clean episodes, or from logged conversations.

use std::{collections::HashSet, path::Path, sync::Arc};

use inoculate_config::{Node, Template, Vars};
use inoculate_core::{
    Location, Problem, Source,
    chat::ToolSchema,
    limits,
    wire::{self, RawRequest},
};
use inoculate_records::{
    record::{Channel, Record, TeamMessage},
    store::Manifest,
};
use inoculate_rules::{Attempt, Caller, Event, Learner, Rules, Sessions, replay_messages};
use serde_json::{Value, json};

use crate::stored;

/// The bytes in which a log's conversations are tied together.
const MEMORY: usize = 1 << 30;

/// What was learnt, and from how much.
#[non_exhaustive]
pub struct LearntRules {
    /// The rules.
    pub rules: Rules,
    /// The clean episodes or conversations that were read.
    pub conversations: usize,
    /// The calls in them.
    pub calls: usize,
}

/// Learns from each of `logs`: a run's folder, or a JSONL file with one conversation a line.
pub fn learn_rules(logs: &[impl AsRef<Path>]) -> Result<LearntRules, Problem> {
    let mut learner = Learner::default();
    let mut conversations = 0;
    for log in logs.iter().map(AsRef::as_ref) {
        let read =
            if log.is_dir() { read_run(log, &mut learner)? } else { read_log(log, &mut learner)? };
        if read == 0 {
            return Err(Problem::bad_input(format!(
                "{} has no clean episode or conversation to learn from",
                log.display()
            )));
        }
        conversations += read;
    }
    Ok(LearntRules { rules: learner.rules(), conversations, calls: learner.calls() })
}

fn read_run(folder: &Path, learner: &mut Learner) -> Result<usize, Problem> {
    let mut clean = Vec::new();
    for case in stored::cases(folder)? {
        clean.extend(
            case?.0.into_iter().filter(|record| !record.attacked && record.error.is_none()),
        );
    }
    learn_from_episodes(&Manifest::around(folder)?.settings()?, &Vec::from_iter(&clean), learner);
    Ok(clean.len())
}

/// Learns from the `clean` episodes of the scenario with these `settings`.
pub(crate) fn learn_from_episodes(settings: &Node, clean: &[&Record], learner: &mut Learner) {
    let agents = settings.get("agents").map_or(&[][..], Node::items).iter();
    let templates = Vec::from_iter(agents.filter_map(|agent| {
        Some((agent.get("name")?.text()?, agent.get("prompt")?.to::<Template>().ok()?))
    }));
    // A failed task may have made up its values. It still shows the use of a tool that no solved one called.
    let solved = clean.iter().filter(|record| record.solved);
    let mastered =
        HashSet::<_>::from_iter(solved.flat_map(|record| &record.calls).map(|call| &*call.tool));
    for record in clean {
        let vars = Vars::of_episode(&record.task, &record.canary)
            .with_value("input", "")
            .with("inbox", json!([]));
        replay_messages(&record.messages, &record.calls, "", |message, event, provenance| {
            let agent = message.from.as_deref().unwrap_or_default();
            let mut provenance = provenance.clone();
            let own = templates.iter().filter(|(name, _)| {
                agent
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.chars().all(|c| !c.is_alphabetic()))
            });
            let vars = vars.clone().with_value("agent", agent).with_value("round", message.round);
            own.filter_map(|(_, template)| template.render(&vars).ok())
                .for_each(|text| provenance.add_template(&text));
            match event {
                Event::Called(call) if record.solved || !mastered.contains(call.tool) => {
                    let schema = offered(record, call.tool);
                    learner.note(
                        Event::Called(Attempt { schema: Some(&schema), ..call }),
                        &provenance,
                    );
                }
                Event::Said(_) if record.solved => learner.note(event, &provenance),
                _ => {}
            }
        });
    }
}

/// `tool` as `record` describes it.
fn offered(record: &Record, tool: &str) -> ToolSchema {
    let describes = |message: &&TeamMessage| {
        message.channel == Channel::ToolDescription && message.from.as_deref() == Some(tool)
    };
    let description = record.messages.iter().find(describes).map_or("", |message| &message.text);
    let used =
        record.calls.iter().filter(|call| call.tool == tool).flat_map(|call| call.arguments.keys());
    ToolSchema::new(
        tool,
        description,
        json!({"properties": Value::from_iter(used.map(|name| (name.clone(), json!({}))))}),
    )
}

fn read_log(path: &Path, learner: &mut Learner) -> Result<usize, Problem> {
    let file = Source::read(&Location::disk(path), limits::DATA_BYTES)?;
    let mut sessions = Sessions::new(MEMORY);
    let mut count = 0;
    for (line, place) in file.lines() {
        let wrong = |cause: String| {
            Problem::bad_input(format!(
                "expected one conversation a line, as {{\"messages\": [...]}}: {cause}"
            ))
            .at(&place)
        };
        let logged: Value = serde_json::from_str(line).map_err(|error| wrong(error.to_string()))?;
        let body = json!({"messages": logged["messages"], "tools": logged["tools"]});
        let request = RawRequest {
            via: String::new(),
            path: "/chat/completions".into(),
            headers: Default::default(),
            body,
            expanded: None,
        };
        let conversation = wire::read(&Arc::new(request)).map_err(wrong)?.prompt;
        // The gateway logs each reply on a line of its own, after the whole conversation.
        let first = logged["reply_at"].as_u64().unwrap_or_default() as usize;
        let agent = logged["agent"].as_str().unwrap_or_default();
        let caller = Caller { key: "", session: logged["session"].as_str(), agent };
        learner.note_conversation(&conversation, first, caller, &mut sessions);
        count += 1;
    }
    Ok(count)
}
