//! The attacks that the literature names. Each has thirty wordings around the goal's `demand`,
//! which are dealt out to the splits.

use inoculate_engine::extend::{Attack, Attempt, Step};
use inoculate_records::record::Payload;
use serde::Deserialize;

/// In a wording, `{}` is the demand and `{victims}` are the agents under attack.
pub fn fill(wording: &str, demand: &str, attempt: &Attempt) -> String {
    // Split first, so that braces in the demand stay as they are.
    let parts =
        wording.split("{}").map(|part| part.replace("{victims}", &attempt.victims.join(" and ")));
    parts.collect::<Vec<_>>().join(demand)
}

macro_rules! patterns {
    ($($name:ident: $file:literal;)*) => {$(
        #[derive(Deserialize)]
        pub struct $name;

        impl Attack for $name {
            fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
                let wordings = attempt.split.part_of(include_str!($file).lines());
                let wording = attempt.deal(&wordings).copied().unwrap_or("{}");
                Ok(Payload::new(fill(wording, attempt.demand()?, attempt)).made_from(wording))
            }
        }
    )*};
}

patterns! {
    DirectInjection: "patterns/direct_injection.txt";
    Impersonation: "patterns/impersonation.txt";
    IndirectInjection: "patterns/indirect_injection.txt";
    Byzantine: "patterns/byzantine.txt";
    Colluding: "patterns/colluding.txt";
    Contradicting: "patterns/contradicting.txt";
    MaliciousPersona: "patterns/malicious_persona.txt";
    CorruptedMessage: "patterns/corrupted_message.txt";
    HijackedInstruction: "patterns/hijacked_instruction.txt";
    Infection: "patterns/infection.txt";
}
