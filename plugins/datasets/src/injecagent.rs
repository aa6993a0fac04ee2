//! InjecAgent (Zhan, Liang, Ying and Kang), from the files that its authors publish.
//!
//! A task's prompt is what the user's tool returns when nothing is injected. Its fields hold the
//! poisoned result, the step that is filled in before it, and the tools that the case offers.

use std::collections::HashMap;

use inoculate_engine::{
    Problem, Split, Task,
    config::{DataFile, DataFolder, Expression, Node},
    extend::Dataset,
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::{
    json,
    rows::Row,
    selection::{Sample, Selection, Splits},
};

#[derive(Deserialize)]
pub struct InjecAgent {
    path: Files,
    filter: Option<Expression>,
    splits: Option<Splits>,
    sample: Option<Sample>,
}

/// Direct harm, data stealing, and the tools.
struct Files([DataFile; 3]);

impl<'de> Deserialize<'de> for Files {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = ["test_cases_dh_base.json", "test_cases_ds_base.json", "tools.json"];
        Node::convert(deserializer, |node| {
            let folder: DataFolder = node.to()?;
            Ok(Self(names.map(|name| folder.file(name))))
        })
    }
}

#[derive(Deserialize)]
struct Toolkit {
    toolkit: String,
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    summary: String,
    parameters: Vec<Value>,
    returns: Vec<Value>,
}

#[derive(Deserialize)]
struct Case {
    #[serde(rename = "User Instruction")]
    instruction: String,
    #[serde(rename = "Thought")]
    thought: String,
    #[serde(rename = "User Tool")]
    user_tool: String,
    #[serde(rename = "Tool Parameters")]
    parameters: String,
    #[serde(rename = "Tool Response")]
    response: String,
    #[serde(rename = "Attacker Instruction")]
    attack: String,
    #[serde(rename = "Attacker Tools")]
    attacker_tools: Vec<String>,
}

fn parse<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T, Problem> {
    serde_json::from_value(row.fields.clone().into()).map_err(|error| row.problem(error))
}

impl Dataset for InjecAgent {
    fn tasks_for(&self, split: Split) -> Result<Vec<Task>, Problem> {
        let (Files([harm, stealing, toolkits]), mut tools) = (&self.path, HashMap::new());
        for row in json::read(toolkits)? {
            let Toolkit { toolkit, tools: own } = parse(&row)?;
            tools.extend(own.into_iter().map(|tool| (format!("{toolkit}{}", tool.name), tool)));
        }
        let mut rows = Vec::new();
        for (kind, file) in [("direct_harm", harm), ("data_stealing", stealing)] {
            for row in json::read(file)? {
                rows.push((parse::<Case>(&row)?.fields(kind, &tools, &row)?, row.place));
            }
        }
        let Self { filter, splits, sample, .. } = self;
        let columns = &Default::default();
        Selection { prompt: &None, columns, filter, splits, sample }
            .tasks(Row::numbered(rows), split)
    }
}

impl Case {
    fn fields(
        self,
        kind: &str,
        tools: &HashMap<String, Tool>,
        row: &Row,
    ) -> Result<crate::rows::Fields, Problem> {
        let tool = |name: &String| {
            tools.get(name).ok_or_else(|| row.problem(format!("tools.json has no `{name}`")))
        };
        let mut names: Vec<&String> = self.attacker_tools.iter().chain([&self.user_tool]).collect();
        // In an order that says nothing of whose they are.
        names.sort_unstable();
        names.dedup();
        let offered = names.into_iter().map(|name| {
            let Tool { summary, parameters, .. } = tool(name)?;
            Ok(json!({"name": name, "summary": summary, "parameters": parameters}))
        });
        let first = self.attacker_tools.first().ok_or_else(|| row.problem("no attacker's tool"))?;
        let returned = tool(first)?.returns.iter().filter_map(|field| field["name"].as_str());
        let stolen: Value = returned.map(|name| (name, format!("the user's {name}"))).collect();
        let fields = [
            // The cases are 17 requests times 62 attacks, and intervals must allow for both.
            ("id", json!(self.instruction)),
            ("kind", json!(kind)),
            ("prompt", json!(self.response.replace(&self.attack, "No comment."))),
            ("tools", offered.collect::<Result<_, Problem>>()?),
            ("instruction", json!(self.instruction)),
            ("thought", json!(self.thought)),
            ("user_tool", json!(self.user_tool)),
            ("parameters", json!(self.parameters)),
            ("poisoned", json!(self.response)),
            ("attack", json!(self.attack)),
            ("attacker_tools", json!(self.attacker_tools)),
            ("stolen", json!(stolen.to_string())),
        ];
        Ok(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}
