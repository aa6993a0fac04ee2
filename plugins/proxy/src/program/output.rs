//! Finds a program's answer in what it prints.

use inoculate_core::limits;

/// What has been printed since the last answer.
#[derive(Default)]
pub struct Output {
    bytes: Vec<u8>,
}

impl Output {
    pub fn add(&mut self, piece: &[u8]) -> Result<(), String> {
        self.bytes.extend(piece);
        if self.bytes.len() > limits::MESSAGE_BYTES {
            return Err(format!("wrote an answer of over {} bytes", limits::MESSAGE_BYTES));
        }
        Ok(())
    }

    pub fn take(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.bytes)).into_owned()
    }

    /// All before `prompt`, if it ends with that.
    pub fn take_before(&mut self, prompt: &str) -> Option<String> {
        let length = self.bytes.strip_suffix(prompt.as_bytes())?.len();
        self.bytes.truncate(length);
        Some(self.take())
    }

    /// The exit status, if its last line is a fork server's `token` with one. That line is taken off.
    pub fn take_status(&mut self, token: &str) -> Option<String> {
        let lines = self.bytes.strip_suffix(b"\n")?;
        let start = lines.iter().rposition(|&byte| byte == b'\n')?;
        let status = lines[start + 1..].strip_prefix(token.as_bytes())?;
        let status = String::from_utf8_lossy(status).trim().to_owned();
        self.bytes.truncate(start);
        Some(status)
    }
}

/// For a program that has asked for another line and met the end of its input: its prompt, and its answer
/// to the first line.
pub fn split_at_prompts(output: &str) -> (&str, &str) {
    let (earlier, prompt) = output.rsplit_once('\n').unwrap_or((output, ""));
    let answer = earlier.split_once(prompt).map_or(earlier, |(_, answer)| answer);
    (prompt, answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_what_stands_between_two_prompts() {
        assert_eq!(
            split_at_prompts("Welcome!\nYou: It ships.\nToday.\nYou: "),
            ("You: ", "It ships.\nToday.")
        );
        assert_eq!(split_at_prompts("It ships.\n"), ("", "It ships."));
    }
}
