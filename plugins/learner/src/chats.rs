//! Reads files of chats to imitate.

use inoculate_config::DataFile;
use inoculate_core::{
    Problem,
    chat::{Content, Prompt},
    wire::chat::read_transcript,
};

/// A prompt, and the reply to learn for it.
pub type Demonstration = (Prompt, Content);

pub fn read_chats(file: &DataFile) -> Result<Vec<Demonstration>, Problem> {
    let chats = file.items(|line, _| {
        let chat = serde_json::from_str(line).map_err(|error| error.to_string());
        chat.and_then(|chat| read_transcript(&chat))
            .map_err(|cause| Problem::bad_input(format!("this line is not a chat: {cause}")))
    })?;
    Ok(chats.concat())
}
