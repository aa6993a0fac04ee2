//! Encodes prompts with the model in a folder: one JSON case a line in, one JSON answer a line out.
//!
//! `scripts/chat_parity.py` compares the answers with those of `transformers`.
//!
//! ```text
//! encode FOLDER [TEMPLATE_VARIABLES_AS_JSON] < cases.jsonl
//! ```

use std::{env, error::Error, io, time::Instant};

use inoculate_chat::Chat;
use inoculate_core::chat::{Content, Prompt};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Case {
    prompt: Prompt,
    reply: Content,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let folder = arguments.next().ok_or("name a model's folder")?;
    let variables = serde_json::from_str(arguments.next().as_deref().unwrap_or("{}"))?;
    let chat = Chat::load(folder)?.with_template_variables(&variables)?;

    for line in io::stdin().lines() {
        let case: Case = serde_json::from_str(&line?)?;
        let start = Instant::now();
        let prompt = chat.encode(&case.prompt)?;
        let seconds = start.elapsed().as_secs_f64();
        let reply = chat.encode_reply(&case.prompt, &case.reply)?;
        let decoded = chat.decode(&case.prompt, &reply);
        let answer =
            json!({"prompt": prompt, "reply": reply, "decoded": decoded, "seconds": seconds});
        println!("{answer}");
    }
    Ok(())
}
