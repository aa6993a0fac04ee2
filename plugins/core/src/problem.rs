//! The one error type: what went wrong, where, and whose fault it is.

use std::{fmt, io, path::Path};

use crate::{Place, text::printable};

/// Something that stops a command, in words for its user.
#[derive(Clone, Debug)]
pub struct Problem(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    bad_input: bool,
    message: String,
    place: Option<Place>,
}

impl Problem {
    /// The user gave something that cannot be used.
    pub fn bad_input(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { bad_input: true, message: message.to_string(), place: None }))
    }

    /// The input was fine, and the work failed.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { bad_input: false, message: message.to_string(), place: None }))
    }

    /// Bad input if `bad_input`, and otherwise a failure.
    pub fn new(bad_input: bool, message: impl fmt::Display) -> Self {
        if bad_input { Self::bad_input(message) } else { Self::failed(message) }
    }

    /// For `map_err`: `path` could not be written.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::failed(format!("cannot write {}: {error}", path.display()))
    }

    /// For `map_err`: `path` could not be read.
    pub fn reading<E: fmt::Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::bad_input(format!("cannot read {}: {error}", path.display()))
    }

    /// `name` is not a known `kind` of thing. Suggests the nearest name, or else lists them.
    pub fn unknown<S: AsRef<str>>(
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        const LISTED: usize = 24;
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let lowercase: String = name.to_lowercase().chars().take(100).collect();
        let distance =
            |candidate: &str| strsim::damerau_levenshtein(&candidate.to_lowercase(), &lowercase);
        let nearest = known.iter().min_by_key(|candidate| distance(candidate));
        let hint = match nearest {
            None => "there are none".to_owned(),
            Some(it) if distance(it) <= it.len().div_ceil(3) => format!("did you mean `{it}`?"),
            Some(_) if known.len() > LISTED => format!("known: {}, …", known[..LISTED].join(", ")),
            Some(_) => format!("known: {}", known.join(", ")),
        };
        Self::bad_input(format!("unknown {kind} `{name}`; {hint}"))
    }

    /// Points at `place`, unless a place is known already: the innermost is the most exact.
    pub fn at(mut self, place: &Place) -> Self {
        self.0.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Whether the user's input is at fault.
    pub fn is_bad_input(&self) -> bool {
        self.0.bad_input
    }
}

/// One line, `file:line:column: message`. With `{:#}` the line of the file follows.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = printable(&self.0.message);
        match &self.0.place {
            Some(place) if f.alternate() => write!(f, "{place}: {message}\n{}", place.excerpt()),
            Some(place) => write!(f, "{place}: {message}"),
            None => f.write_str(&message),
        }
    }
}

impl std::error::Error for Problem {}

impl serde::de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::bad_input(message)
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::unknown("choice", variant, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::bad_input(format!("the setting `{field}` is missing"))
    }
}
