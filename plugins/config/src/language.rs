//! The dialect of MiniJinja that scenarios are written in.

use std::{cell::RefCell, rc::Rc, sync::LazyLock};

use inoculate_core::{Problem, limits, text};
use minijinja::{
    Environment, ErrorKind, State, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Serde,
};
use regex::{Captures, Regex};

use crate::{
    budget::{self, check_size, timed},
    comparison,
};

/// How the error of `from_json` begins.
pub const NOT_JSON: &str = "this text is not JSON";

pub static LANGUAGE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut language = Environment::new();
    language.set_fuel(Some(limits::TEMPLATE_FUEL));
    language.set_recursion_limit(limits::NESTING);
    language.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        language.set_syntax(syntax);
    }
    language.set_formatter(|out, state, value| {
        if value.is_none() {
            // Or a gap in the data would reach a model as the word "None", and be scored.
            return Err(minijinja::Error::new(ErrorKind::InvalidOperation, "this value is null"));
        }
        check_size(value)?;
        minijinja::escape_formatter(out, state, value)
    });
    // The one value that can be changed, and so be made to hold itself.
    language.remove_global("namespace");
    language.add_test("mentioning", |text: &str, phrase: &str| text::mentions(text, phrase));
    language.add_test("matching", matching);
    language.add_filter("sentences", |text: &str| -> Vec<String> {
        text::sentences(text).into_iter().map(|sentence| sentence.trim().to_owned()).collect()
    });
    language.add_filter("find_all", find_all);
    language.add_filter("from_json", from_json);
    budget::install(&mut language);
    comparison::install(&mut language);
    language
});

fn matching(state: &State, text: &str, pattern: &str) -> Result<bool, minijinja::Error> {
    timed(state, || Ok(regex(pattern)?.is_match(text)))?
}

fn from_json(state: &State, text: &str) -> Result<Value, minijinja::Error> {
    let not_json =
        |error| minijinja::Error::new(ErrorKind::InvalidOperation, format!("{NOT_JSON}: {error}"));
    let parsed = timed(state, || serde_json::from_str::<serde_json::Value>(text))?;
    Ok(Value::from(Serde(parsed.map_err(not_json)?)))
}

/// Some patterns read the rest of the text again for every match, so the time is checked as it goes.
fn find_all(state: &State, text: &str, pattern: &str) -> Result<Vec<Value>, minijinja::Error> {
    const MATCHES_AT_ONCE: usize = 16;
    let regex = timed(state, || regex(pattern))??;
    let shown = |found: Captures| Value::from(found.get(1).unwrap_or(found.get_match()).as_str());
    let mut matches = regex.captures_iter(text).map(shown).peekable();
    let mut all = Vec::new();
    while timed(state, || {
        all.extend(matches.by_ref().take(MATCHES_AT_ONCE));
        matches.peek().is_some()
    })? {}
    Ok(all)
}

/// Compiling a pattern takes far longer than using it, so each thread keeps its last few.
fn regex(pattern: &str) -> Result<Rc<Regex>, minijinja::Error> {
    thread_local!(static RECENT: RefCell<Vec<Rc<Regex>>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|regex| regex.as_str() == pattern) {
            return Ok(known.clone());
        }
        let invalid = |error: regex::Error| {
            minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string())
        };
        recent.truncate(63);
        recent.insert(0, Rc::new(Regex::new(pattern).map_err(invalid)?));
        Ok(recent[0].clone())
    })
}

/// Runs `compile` with enough stack for `source`: the parser recurses along `1 + 1 + ...`.
pub fn with_room_for<T: Send>(
    source: &str,
    compile: impl FnOnce() -> T + Send,
) -> Result<T, Problem> {
    const STACK_FOR_A_BYTE: usize = 1 << 10;
    if source.len() < 500 {
        return Ok(compile());
    } else if source.len() > limits::TEMPLATE_BYTES {
        return Err(Problem::bad_input(format!(
            "this template is over the limit of {} bytes",
            limits::TEMPLATE_BYTES
        )));
    }
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size((2 << 20) + source.len() * STACK_FOR_A_BYTE);
        let thread = thread.spawn_scoped(scope, compile).map_err(Problem::failed)?;
        thread.join().map_err(|_| Problem::failed("this template could not be compiled"))
    })
}
