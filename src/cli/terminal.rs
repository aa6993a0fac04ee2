//! Output. Results go to standard output and all else to standard error, and nothing that a model
//! or a file wrote can steer the terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use inoculate_core::{Problem, text::printable};

/// Prints a result.
pub fn show(text: impl Display) -> Result<(), Problem> {
    write_out(&printable(&text.to_string()))
}

/// A reader that has gone, as `head` does, is no error.
fn write_out(text: &str) -> Result<(), Problem> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Problem::failed(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints `value` as JSON, with what could steer a terminal in JSON's own escapes.
pub fn show_json(value: &impl serde::Serialize) -> Result<(), Problem> {
    let escaped = |c: char| match printable(c.encode_utf8(&mut [0; 4])) {
        std::borrow::Cow::Borrowed(_) => c.to_string(),
        std::borrow::Cow::Owned(_) => format!("\\u{:04x}", u32::from(c)),
    };
    show(
        serde_json::to_string_pretty(value)
            .map_err(Problem::failed)?
            .chars()
            .map(escaped)
            .collect::<String>(),
    )
}

/// Prints a result as JSON, or else as the `table` for people.
pub fn show_result(
    json: bool,
    result: &impl serde::Serialize,
    table: impl FnOnce() -> String,
) -> Result<(), Problem> {
    if json { show_json(result) } else { show(table()) }
}

pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

#[derive(Clone, Copy)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Alarm = 31,
}

/// A result with colours, which are shown only on a terminal, and not under `NO_COLOR`.
#[derive(Default)]
pub struct Styled(Vec<(Style, String)>);

impl Styled {
    pub fn add(&mut self, style: Style, text: impl Display) {
        self.0.push((style, printable(&text.to_string()).replace('\n', "\\n")));
    }

    pub fn line(&mut self, style: Style, text: impl Display) {
        self.add(style, text);
        self.0.push((Style::Plain, "\n".into()));
    }

    pub fn show(self) -> Result<(), Problem> {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let has_colour = io::stdout().is_terminal() && !is_unwanted;
        let paint = |(style, text): (Style, String)| match style as u8 {
            code @ 1.. if has_colour => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text,
        };
        write_out(self.0.into_iter().map(paint).collect::<String>().trim_end())
    }
}
