//! Offers one model to any program.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, mpsc::Receiver},
};

use inoculate_core::{
    Problem, Seed,
    chat::{Fault, Reply},
};
use inoculate_engine::extend::{Answered, Clients, Request, Ticket};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    client::{Client, Incoming, ReplySender},
    http,
    server::Server,
};

/// A server for one model. It takes requests from the start, and a policy answers them as its [`Clients`].
pub struct Endpoint {
    server: Server,
    requests: Receiver<Incoming>,
    open: HashMap<Ticket, OpenReply>,
    count: u32,
}

struct OpenReply {
    reply: ReplySender,
    pieces: Option<UnboundedSender<String>>,
    /// The text that has been sent.
    sent: String,
}

impl Endpoint {
    /// Listens at `address` for requests that have `key`. On loopback there need be none.
    pub fn bind(address: SocketAddr, key: Option<String>, model: &str) -> Result<Self, Problem> {
        let server =
            Server::bind(http::bind(address, key.as_deref())?, None).map_err(Problem::failed)?;
        let (client, requests) = Client::new(key, model, true);
        server.serve(client);
        Ok(Self { server, requests, open: HashMap::new(), count: 0 })
    }

    /// Where it listens, with the port that was chosen if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }
}

impl Clients for Endpoint {
    fn take(&mut self, is_idle: bool) -> Option<Vec<Request>> {
        let first = if is_idle { Some(self.requests.recv().ok()?) } else { None };
        let awaited =
            first.into_iter().chain(self.requests.try_iter()).filter(|new| !new.reply.is_closed());
        let new = awaited.filter_map(refuse_unanswerable).map(
            |Incoming { request, reply, pieces, .. }| {
                self.count = self.count % (u32::MAX - 1) + 1;
                let given = request.prompt.raw.as_ref().and_then(|raw| {
                    raw.body["seed"].as_i64().or(raw.body["generationConfig"]["seed"].as_i64())
                });
                let seed = given.map_or_else(
                    || getrandom::u64().unwrap_or(self.count.into()),
                    i64::cast_unsigned,
                );
                let request = Request::outside_episode(
                    self.count,
                    Arc::new(request.prompt),
                    Seed(seed),
                    request.sampling,
                );
                self.open.insert(request.ticket, OpenReply { reply, pieces, sent: String::new() });
                request
            },
        );
        Some(new.collect())
    }

    fn progress(&mut self, ticket: Ticket, text: &mut dyn FnMut() -> String) -> bool {
        let Some(open) = self.open.get_mut(&ticket).filter(|open| !open.reply.is_closed()) else {
            self.open.remove(&ticket);
            return false;
        };
        if let Some(pieces) = &open.pieces
            && let Some(piece) = text().strip_prefix(&open.sent).filter(|piece| !piece.is_empty())
        {
            open.sent += piece;
            _ = pieces.send(piece.to_owned());
        }
        true
    }

    fn finish(&mut self, (ticket, reply): Answered) {
        if let Some(open) = self.open.remove(&ticket) {
            _ = open.reply.send(reply);
        }
    }
}

/// Answers a request that a model which reads only text cannot, and gives any other back.
fn refuse_unanswerable(incoming: Incoming) -> Option<Incoming> {
    let limits = &incoming.request.limits;
    let answer = match limits.unread.first().or(limits.hosted.first()) {
        _ if incoming.request.is_passed_through() => Ok(Reply::default()),
        Some(kind) => Err(Fault::Unfit(format!(
            "inoculate does not support content or tools of the type {kind:?}"
        ))),
        None => return Some(incoming),
    };
    _ = incoming.reply.send(answer);
    None
}
