//! Which API a request is in.

use super::{
    chat,
    conversation::Conversation,
    error::ApiError,
    exchange::{Answer, Body, Query},
    messages, responses,
};

#[derive(Clone, Copy)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    /// Only the end of `path` counts, since clients differ in whether they add `/v1`.
    pub fn at(path: &str) -> Option<Self> {
        let routes = [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
        ];
        routes.into_iter().find(|(route, _)| path.ends_with(route)).map(|(_, api)| api)
    }

    /// `earlier` gives the conversation that ended with the answer of a number.
    pub fn read(
        self,
        body: &[u8],
        earlier: impl Fn(u64) -> Option<Conversation>,
    ) -> Result<Query, ApiError> {
        match self {
            Self::Chat => chat::read(body),
            Self::Responses => responses::read(body, earlier),
            Self::Messages => messages::read(body),
        }
    }

    pub fn write(self, query: &Query, answer: &Answer) -> Body {
        match self {
            Self::Chat => chat::write(query, answer),
            Self::Responses => responses::write(query, answer),
            Self::Messages => messages::write(query, answer),
        }
    }
}
