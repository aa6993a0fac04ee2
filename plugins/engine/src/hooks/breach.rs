//! A stored breach as an attack.

use inoculate_core::Problem;
use inoculate_records::{Breach, record::Payload};

use super::attack::{Attack, Attempt};
use crate::request::Step;

impl Attack for Breach {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let found = self.payloads.get(attempt.earlier.len()).or(self.payloads.last());
        let found = found.ok_or_else(|| Problem::bad_input("this breach has no payload"))?;
        Ok(Payload::new(attempt.carry_over(found, &self.marker, self.demand.as_deref())))
    }
}
