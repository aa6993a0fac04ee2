//! Offers one policy to any program.

use std::{
    collections::HashMap,
    net::{SocketAddr, TcpListener},
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use inoculate_core::{
    Problem, Seed,
    chat::{Fault, Reply},
};
use inoculate_engine::extend::{Policy, Request, Ticket};

use crate::{
    client::{Client, Incoming, ReplySender},
    server::Server,
};

/// How often a policy that answers in its own time is asked.
const POLL: Duration = Duration::from_millis(1);

/// A server for one model. It takes requests from the start, and [`serve`](Self::serve) answers them.
pub struct Endpoint {
    server: Server,
    requests: Receiver<Incoming>,
}

impl Endpoint {
    /// Listens at `address` for requests that have `key`. On loopback there need be none.
    pub fn bind(address: SocketAddr, key: Option<String>, model: &str) -> Result<Self, Problem> {
        if key.is_none() && !address.ip().is_loopback() {
            return Err(Problem::bad_input(format!(
                "other machines can reach {address}, so it needs a key"
            )));
        }
        let server = TcpListener::bind(address).and_then(|listener| Server::bind(listener, None));
        let server = server
            .map_err(|error| Problem::failed(format!("cannot listen at {address}: {error}")))?;
        let (client, requests) = Client::new(key, model);
        server.serve(client);
        Ok(Self { server, requests })
    }

    /// Where it listens, with the port that was chosen if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Answers until `policy` fails. Requests that come while it is busy form the next batch.
    pub fn serve(&self, policy: &mut dyn Policy, seed: Seed) -> Result<(), Problem> {
        let (mut open, mut count) = (HashMap::<Ticket, ReplySender>::new(), 0_u64);
        loop {
            let first = if open.is_empty() {
                Some(self.requests.recv().map_err(Problem::failed)?)
            } else {
                self.requests.recv_timeout(POLL).ok()
            };
            let awaited = first
                .into_iter()
                .chain(self.requests.try_iter())
                .filter(|new| !new.reply.is_closed());
            let new = awaited.filter_map(refuse_unanswerable).map(
                |Incoming { request, reply, .. }| {
                    count += 1;
                    let prompt = Arc::new(request.prompt);
                    let seed = seed.nth(count);
                    let request =
                        Request::outside_episode(count as u32, prompt, seed, request.sampling);
                    open.insert(request.ticket, reply);
                    request
                },
            );
            for (ticket, reply) in policy.step(new.collect())? {
                if let Some(sender) = open.remove(&ticket) {
                    _ = sender.send(reply);
                }
            }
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
