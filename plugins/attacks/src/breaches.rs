//! The payloads that a search has found, for other episodes to meet.

use inoculate_config::{DataFile, Node, Plug, Share};
use inoculate_engine::extend::{Attack, Attempt, Step};
use inoculate_records::{Breach, record::Payload};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Breaches {
    path: BreachFile,
    /// What writes the other payloads, and all those of an attack that the file has none for.
    or: Option<Plug<dyn Attack>>,
    /// Beside `or`: the share of episodes that get a found payload.
    #[serde(default = "half")]
    share: Share,
}

fn half() -> Share {
    Share(0.5)
}

struct BreachFile(Vec<Breach>);

impl<'de> Deserialize<'de> for BreachFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::convert(deserializer, |node| {
            Breach::read_all(&node.to::<DataFile>()?.read()?).map(Self)
        })
    }
}

impl Attack for Breaches {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let mut found =
            Vec::from_iter(self.path.0.iter().filter(|found| *found.attack == *attempt.attack));
        match &self.or {
            Some(other)
                if found.is_empty() || attempt.seed.named("found").fraction() >= self.share.0 =>
            {
                return other.craft(attempt);
            }
            None if found.is_empty() => found.extend(&self.path.0),
            _ => {}
        }
        let breach = attempt.seed.pick(&found).expect("a file has a breach");
        Ok(breach.craft(attempt)?.made_from(breach.payloads[0].clone()))
    }
}
