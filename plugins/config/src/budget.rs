//! Keeps a template within its limits, where MiniJinja's fuel does not see the work.

use std::{
    io,
    time::{Duration, Instant},
};

use inoculate_core::limits::{TEMPLATE_DATA_BYTES, TEMPLATE_FUEL, TEMPLATE_SEARCH_TIME};
use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Kwargs, Rest},
};

/// The name of [`sized`], as a function and as a filter.
pub const SIZED: &str = "_sized";
/// The most spaces that `tojson` indents by.
const MAX_INDENT: i64 = 16;

/// Adds the checks that templates are rewritten to call, and bounds what else could fill the memory.
pub fn install(language: &mut Environment) {
    language.add_function(SIZED, sized);
    language.add_filter(SIZED, sized);
    language.add_filter("tojson", to_json);
    language.add_function("debug", debug);
}

fn sized(state: &State, value: Value) -> Result<Value, Error> {
    if value.as_object().is_some() {
        timed(state, || check_size(&value))??;
    }
    Ok(value)
}

/// With no arguments, it writes out every variable at once.
fn debug(state: &State, arguments: Rest<Value>) -> Result<String, Error> {
    let variables = state.known_variables().into_iter().filter_map(|name| state.lookup(&name));
    sized(state, variables.chain(arguments.iter().cloned()).collect())?;
    Ok(minijinja::functions::debug(state, arguments))
}

fn to_json(value: &Value, indent: Option<Value>, named: Kwargs) -> Result<Value, Error> {
    let width =
        indent.clone().or(named.peek::<Option<Value>>("indent")?).and_then(|width| width.as_i64());
    if width.is_some_and(|width| width > MAX_INDENT) {
        Err(Error::new(
            ErrorKind::InvalidOperation,
            format!("the indent is over the limit of {MAX_INDENT}"),
        ))
    } else {
        minijinja::filters::tojson(value, indent, named)
    }
}

/// Does `work`, whose cost cannot be told beforehand, and pays for its time in fuel.
pub fn timed<T>(state: &State, work: impl FnOnce() -> T) -> Result<T, Error> {
    let start = Instant::now();
    let result = work();
    // Capped, so that a process which was paused in the middle does not fail for that alone.
    let spent = Duration::min(start.elapsed(), TEMPLATE_SEARCH_TIME / 2);
    let fuel = spent.div_duration_f64(TEMPLATE_SEARCH_TIME) * TEMPLATE_FUEL as f64;
    state.consume_fuel(fuel as u64).map(|()| result)
}

/// Refuses a value that is too large to be written out. A list can hold one long text many times
/// over, for very little fuel.
pub fn check_size(value: &Value) -> Result<(), Error> {
    struct Room(usize);
    impl io::Write for Room {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    match value.as_object().map(|_| serde_json::to_writer(Room(TEMPLATE_DATA_BYTES), value)) {
        Some(Err(error)) if error.is_io() => Err(ErrorKind::OutOfFuel.into()),
        _ => Ok(()),
    }
}

/// What running out of fuel means, for the author of a scenario.
pub fn explanation() -> String {
    format!(
        "this template is out of fuel: it is over its limit of {TEMPLATE_FUEL} steps, {:.1} MB of text and lists, or {} s of searching",
        TEMPLATE_DATA_BYTES as f64 / 1e6,
        TEMPLATE_SEARCH_TIME.as_secs()
    )
}
