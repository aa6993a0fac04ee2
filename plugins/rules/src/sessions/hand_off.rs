//! Ties a request whose conversation was begun by another agent, as after a hand-off.
//!
//! Two users may ask the same and get the same reply. So no words of another user are taken, and a
//! result vouches only if all who gave that reply had read it.

use inoculate_core::chat::{Speaker, ToolCall, Turn};

use super::{KIN, OpenRequest, Sessions};
use crate::quote::Quote;

fn last_question(turns: &[Turn]) -> &str {
    turns.iter().rfind(|turn| turn.speaker == Speaker::User).map_or("", |turn| &turn.text)
}

impl Sessions {
    /// A hash of the user's last turn in `turns`.
    pub(super) fn question(&self, scope: u64, turns: &[Turn]) -> u64 {
        self.hash((scope, last_question(turns).trim()))
    }

    /// A hash of a reply to the `question`. A hand-off may keep a reply's text and drop its calls.
    pub(super) fn exchange(&self, question: u64, text: &str, calls: &[ToolCall]) -> u64 {
        let calls = if text.trim().is_empty() { calls } else { &[] };
        self.after(question, Speaker::Assistant, text, calls)
    }

    /// Looks for other agents' replies among the `turns` from `first` on.
    pub(super) fn follow_hand_offs(&self, request: &mut OpenRequest, turns: &[Turn], first: usize) {
        let mut asked = None;
        let mut followed = 0;
        for (position, turn) in turns.iter().enumerate().skip(first) {
            if turn.speaker == Speaker::User {
                asked = None;
            }
            if turn.speaker != Speaker::Assistant || followed == KIN {
                continue;
            }
            let before = &turns[..position];
            let (question, hash) = *asked.get_or_insert_with(|| {
                (last_question(before), self.question(request.scope, before))
            });
            let exchange = self.exchange(hash, &turn.text, &turn.calls);
            let keys = self.by_exchange.get(&exchange).into_iter().flatten();
            let entries = Vec::from_iter(keys.filter_map(|key| self.entries.get(key)));
            if entries.iter().all(|entry| entry.agent == request.agent) {
                continue;
            }
            followed += 1;
            let writers = Vec::from_iter(entries.iter().map(|entry| &*entry.provenance));
            request.provenance.take_over(question, &writers);
            if !turn.text.trim().is_empty() {
                let quote = Quote::new(turn.text.trim().into(), false);
                // With so many, the task's own writer may have been dropped from them.
                let vouching = if writers.len() < KIN { &writers[..] } else { &[] };
                for writer in &writers {
                    request.provenance.borrow_results(writer, &quote, vouching);
                }
            }
        }
    }
}
