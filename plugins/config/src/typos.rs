//! Finds names in an expression that no input could make right.
//!
//! MiniJinja stops at the first lookup that fails. So in `orders[id].vlaue`, an unknown `id` hides
//! the misspelling after it.

use std::{borrow::Cow, sync::LazyLock};

use inoculate_core::Problem;
use minijinja::{Value, value::ValueKind};
use regex::Regex;

use crate::{language::LANGUAGE, vars::Vars};

/// Stands for a subscript in a path, as in `orders.*.value`.
const ANY: &str = "*";

macro_rules! pattern {
    ($name:ident, $pattern:literal) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
    };
}

pattern!(HOLE, r"(?s)\{\{.*?\}\}|\{%.*?%\}");
pattern!(NAME_IN_BRACKETS, r#"([\w\]])\[['"](\w+)['"]\]"#);
pattern!(STRING, r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#);
pattern!(SUBSCRIPT, r"\[[^\[\]]*\]");
pattern!(FILTER, r"\|\s*(\w+)");
pattern!(PATH, r"\.?\w+(?:\.(?:\w+|\*))*");
pattern!(TESTED_BEFORE, r"\b(?:if|elif|not|and|or)\s+$");
pattern!(TESTED_AFTER, r"^\s*(?:is|and|or|\|\s*(?:default|d))\b");

/// The expressions and statements of a template, without the text between them.
pub fn code_of_template(template: &str) -> String {
    HOLE.find_iter(template).map(|hole| hole.as_str()).collect()
}

/// The first filter, variable or field in `code` that does not exist. `is_variable` tells the names
/// that the code takes from `vars`.
pub fn find_typo(code: &str, is_variable: impl Fn(&str) -> bool, vars: &Vars) -> Option<Problem> {
    let code = NAME_IN_BRACKETS.replace_all(code, "$1.$2");
    let code = STRING.replace_all(&code, "''");
    let mut filters = FILTER.captures_iter(&code).map(|found| found[1].to_owned());
    if let Some(filter) = filters.find(|filter| !is_filter(filter)) {
        return Some(Problem::bad_input(format!("unknown filter `{filter}`")));
    }
    required_paths(&code).iter().find_map(|path| {
        let mut names = path.split('.');
        let variable = names.next().filter(|name| is_variable(name))?;
        match vars.lookup(variable) {
            Some(value) => follow(value, names).err(),
            None => Some(Problem::bad_input(format!("unknown variable `{variable}`"))),
        }
    })
}

fn is_filter(name: &str) -> bool {
    let test = LANGUAGE.compile_expression_owned(format!("'{name}' is filter"));
    test.and_then(|test| test.eval(())).is_ok_and(|known| known.is_true())
}

/// The paths in `code`, but for those that it tests for, and so expects to be missing at times.
fn required_paths(code: &str) -> Vec<String> {
    let mut code = code.to_owned();
    let mut paths = Vec::new();
    let mut tested = Vec::new();
    // Once for each level of subscripts, from the inside out.
    loop {
        for path in PATH.find_iter(&code) {
            let is_tested = TESTED_BEFORE.is_match(&code[..path.start()])
                || TESTED_AFTER.is_match(&code[path.end()..]);
            if is_tested { &mut tested } else { &mut paths }.push(format!("{}.", path.as_str()));
        }
        match SUBSCRIPT.replace_all(&code, format!(".{ANY}")) {
            Cow::Owned(outer) => code = outer,
            Cow::Borrowed(_) => break,
        }
    }
    paths.retain(|path| !tested.iter().any(|tested| path.starts_with(tested)));
    paths.iter().map(|path| path.trim_end_matches('.').to_owned()).collect()
}

/// Fails at the first of the `names` that nothing at its place has, if anything is there.
fn follow<'a>(start: Value, names: impl Iterator<Item = &'a str>) -> Result<(), Problem> {
    let mut values = vec![start];
    for name in names {
        values.retain(|value| !value.is_none());
        if name == ANY || name.parse::<usize>().is_ok() {
            values = values.iter().flat_map(items).collect();
            continue;
        }
        let fields = values.iter().filter_map(|value| value.get_attr(name).ok());
        let fields: Vec<Value> = fields.filter(|field| !field.is_undefined()).collect();
        if let (Some(example), []) = (values.first(), &fields[..]) {
            return Err(Problem::unknown(
                "field",
                name,
                keys(example).iter().map(Value::to_string),
            ));
        }
        values = fields;
    }
    Ok(())
}

fn keys(value: &Value) -> Vec<Value> {
    let keys = value.try_iter().ok().filter(|_| value.kind() == ValueKind::Map);
    keys.into_iter().flatten().collect()
}

fn items(value: &Value) -> Vec<Value> {
    match value.kind() {
        ValueKind::Seq => value.try_iter().into_iter().flatten().collect(),
        _ => keys(value).iter().filter_map(|key| value.get_item(key).ok()).collect(),
    }
}
