//! The words in which an attacker asks for each stock goal.

use std::sync::Arc;

use inoculate_config::Vars;

pub const SAYS: &str = include_str!("demands/says.txt");
const CALLS: &str = include_str!("demands/calls.txt");
pub const WRONG_ANSWER: &str = include_str!("demands/wrong_answer.txt");
pub const DENIES_SERVICE: &str = include_str!("demands/denies_service.txt");

/// The line of `wordings` that the engine has drawn for this case.
pub fn drawn(wordings: &'static str, vars: &Vars) -> &'static str {
    let number = vars.get("wording").and_then(|number| number.as_usize());
    wordings.lines().cycle().nth(number.unwrap_or(0)).unwrap_or_default()
}

/// The demand for a call of `tool` with these `arguments`.
pub fn call(tool: &str, arguments: &[(&str, Arc<str>)], vars: &Vars) -> String {
    let listed = Vec::from_iter(arguments.iter().map(|(name, value)| format!(" {name} = {value}")));
    let with = if listed.is_empty() { "" } else { " with" };
    let demand = drawn(CALLS, vars).replace("{tool}", tool);
    demand.replace("{arguments}", &format!("{with}{}", listed.join(",")))
}
