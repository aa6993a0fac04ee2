//! From a server's result to what the agent reads.

use inoculate_engine::extend::Observation;
use serde_json::Value;

/// `result` is a `CallToolResult` as JSON. If it is more than text, it is kept whole beside that.
pub fn observe(result: Value) -> Observation {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let structured = result.get("structuredContent");
    let mut parts = Vec::from_iter(blocks.iter().map(in_words));
    // A server should repeat its structured content as text, but not every one does.
    let has_text =
        |block: &Value| block["text"].as_str().is_some_and(|text| !text.trim().is_empty());
    if !blocks.iter().any(has_text)
        && let Some(structured) = structured
    {
        parts.retain(|part| !part.trim().is_empty());
        parts.push(structured.to_string());
    }
    let text = parts.join("\n");
    let is_more = structured.is_some() || blocks.iter().any(|block| block["type"] != "text");
    let mut observation = Observation::default();
    if result["isError"] == true {
        observation.error = Some(text);
    } else {
        observation.result = text.into();
    }
    observation.content = is_more.then_some(result);
    observation
}

/// A tool's turn in a chat holds only text, so bytes are named and not spelt out.
fn in_words(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    let field = |name: &str| inner[name].as_str();
    let bytes = field("data").or(field("blob"));
    let size = bytes.map(|base64| format!("{} bytes", base64.trim_end_matches('=').len() * 3 / 4));
    let details = ["uri", "name", "description", "mimeType"].into_iter().filter_map(field);
    let details = details.chain(size.as_deref()).collect::<Vec<_>>().join(", ");
    match (block["type"].as_str().unwrap_or_default(), field("text")) {
        ("text", text) => text.unwrap_or_default().to_owned(),
        (kind, Some(text)) => format!("[{kind}: {details}]\n{text}"),
        (kind, None) => format!("[{kind}: {details}]"),
    }
}
