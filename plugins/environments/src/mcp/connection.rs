//! A blocking MCP client, over either transport, in which every wait has a limit.

use std::{error::Error, net::IpAddr, path::Path, sync::LazyLock, time::Duration};

use inoculate_core::Problem;
use inoculate_process::Process;
use reqwest::{Method, RequestBuilder, Url, redirect};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation,
        JsonObject, ProtocolVersion, ServerResult, Tool,
    },
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, RunningService,
        serve_client_with_lifecycle,
    },
    transport::{
        StreamableHttpClientTransport, Transport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Value, json};
use tokio::runtime::{self, Runtime};

use super::{
    settings::{Mcp, Server},
    stdio::{Misconduct, Stdio},
};

/// Pages in one listing of tools.
const PAGES: usize = 1_000;
/// How long a server at an address may take to hear that its session has ended.
const FAREWELL: Duration = Duration::from_secs(2);

/// The SDK's background tasks only pass messages, so one thread serves every connection.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    built.expect("the system can start a thread")
});

type Client = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    /// `None` until the handshake is done.
    client: Option<Client>,
    /// `None` for a server at an address.
    process: Option<Process>,
    misconduct: Misconduct,
    timeout: Duration,
    identity: String,
}

impl Connection {
    /// Starts or reaches the server, which the errors call `identity`.
    pub fn open(mcp: &Mcp, identity: &str, folder: Option<&Path>) -> Result<Self, Problem> {
        // Nearly every server knows the handshake, and some old ones die of a request before it.
        let discover =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let mut refusal = None;
        for lifecycle in [ClientLifecycleMode::Initialize, discover] {
            let (client, process, misconduct) = Default::default();
            let timeout = mcp.timeout();
            let identity = identity.to_owned();
            let mut connection = Self { client, process, misconduct, timeout, identity };
            let greeted = match &mcp.server {
                Server::Stdio(line) => {
                    let process = Process::start_server(mcp.command(line, folder)?)?;
                    let misconduct = connection.misconduct.clone();
                    let transport = Stdio::new(connection.process.insert(process), misconduct)?;
                    connection.greet(transport, lifecycle)
                }
                Server::Http(url) => connection.greet(http(url, mcp.key()?)?, lifecycle),
            };
            let error = match greeted {
                Some(Ok(client)) => {
                    // A cached listing would hide a description that changes during an episode.
                    RUNTIME
                        .block_on(client.set_response_cache_config(ClientCacheConfig::disabled()));
                    connection.client = Some(client);
                    return Ok(connection);
                }
                Some(Err(error)) => error,
                None => return Err(refusal.unwrap_or_else(|| connection.stalled())),
            };
            let has_closed = matches!(error, ClientInitializeError::ConnectionClosed(_));
            refusal.get_or_insert_with(|| connection.failure(&error, has_closed));
            if !matches!(error, ClientInitializeError::JsonRpcError(_)) {
                break;
            }
        }
        Err(refusal.expect("a failed attempt leaves its cause"))
    }

    fn greet(
        &self,
        transport: impl Transport<RoleClient> + 'static,
        lifecycle: ClientLifecycleMode,
    ) -> Option<Result<Client, ClientInitializeError>> {
        let own = Implementation::new("inoculate", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), own);
        if lifecycle == ClientLifecycleMode::Initialize {
            config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        }
        within(self.timeout, serve_client_with_lifecycle(config, transport, lifecycle))
    }

    pub fn list_tools(&mut self) -> Result<Vec<Tool>, Problem> {
        let listed = within(self.timeout, self.client().list_all_tools_with_max_pages(PAGES));
        self.settle(listed).map(|listed| listed.items)
    }

    /// The inner error is the server's refusal of the request, as of unknown arguments.
    pub fn call_tool(
        &mut self,
        name: &str,
        arguments: JsonObject,
    ) -> Result<Result<Value, String>, Problem> {
        let call = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let client = self.client();
        let answer = async {
            // The SDK's own `call_tool` refuses a result with a block of a type that it does not know.
            match client.send_request(CallToolRequest::new(call.clone()).into()).await? {
                ServerResult::InputRequiredResult(_) => {
                    client.call_tool(call).await.map(|result| json!(result))
                }
                ServerResult::CreateTaskResult(_) => Err(ServiceError::UnexpectedResponse),
                result => Ok(json!(result)),
            }
        };
        match within(self.timeout, answer) {
            Some(Err(ServiceError::McpError(error))) => Ok(Err(error.message.into_owned())),
            answer => self.settle(answer).map(Ok),
        }
    }

    fn client(&self) -> &Client {
        self.client.as_ref().expect("an open connection has a client")
    }

    fn settle<T>(&mut self, answer: Option<Result<T, ServiceError>>) -> Result<T, Problem> {
        let answer = answer.ok_or_else(|| self.stalled())?;
        answer.map_err(|error| self.failure(&error, matches!(error, ServiceError::TransportClosed)))
    }

    fn stalled(&mut self) -> Problem {
        let seconds = self.timeout.as_secs();
        self.explain(&format!("gave no answer in {seconds} s (`timeout_seconds`)"))
    }

    fn failure(&mut self, error: &(dyn Error + 'static), has_closed: bool) -> Problem {
        let cause = match (self.misconduct.get(), &mut self.process) {
            (Some(misconduct), _) => misconduct.clone(),
            (None, Some(process)) if has_closed => process.ending(),
            _ => format!("failed: {}", innermost(error)),
        };
        self.explain(&cause)
    }

    fn explain(&mut self, cause: &str) -> Problem {
        let cause =
            self.process.as_mut().map_or(cause.to_owned(), |process| process.explain(cause));
        Problem::failed(format!("{} {cause}", self.identity))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _in_runtime = RUNTIME.enter();
        if let Some(client) = self.client.take().filter(|_| self.process.is_none()) {
            within(FAREWELL, client.cancel());
        }
    }
}

/// `None` if `work` takes longer than `limit`.
fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    RUNTIME.block_on(async { tokio::time::timeout(limit, work).await.ok() })
}

/// The SDK wraps a transport's error in layers that name its Rust types.
fn innermost(error: &(dyn Error + 'static)) -> String {
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => error.error.downcast_ref(),
        _ => None,
    };
    let error = match transport {
        Some(StreamableHttpError::<reqwest::Error>::Client(error)) => error,
        _ => error,
    };
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Whether the server at `url` gives each client a session. Since the revision of 2026-07-28 there are none.
pub fn has_sessions(url: &Url, mcp: &Mcp) -> Result<bool, Problem> {
    const SESSION: &str = "mcp-session-id";
    let client = http_client(url)?;
    let key = mcp.key()?;
    let request =
        |method| key.iter().fold(client.request(method, url.clone()), RequestBuilder::bearer_auth);
    let own = json!({"name": "inoculate", "version": env!("CARGO_PKG_VERSION")});
    let params = json!({"protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE, "capabilities": {}, "clientInfo": own});
    let greeting = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let session = within(mcp.timeout(), async {
        let post = request(Method::POST).header("accept", "application/json, text/event-stream");
        let post = post.header("content-type", "application/json").body(greeting.to_string());
        let session = post.send().await.ok()?.headers().get(SESSION)?.clone();
        Some(request(Method::DELETE).header(SESSION, session).send().await)
    });
    Ok(session.flatten().is_some())
}

fn http_client(url: &Url) -> Result<reqwest::Client, Problem> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let origin = url.origin();
    let is_near = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    // Servers redirect `/mcp` to `/mcp/`. No other host may be reached.
    let redirects = redirect::Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() < 5;
        if stays { attempt.follow() } else { attempt.stop() }
    });
    let client = reqwest::Client::builder().pool_max_idle_per_host(0).redirect(redirects);
    let _in_runtime = RUNTIME.enter();
    if is_near { client.no_proxy() } else { client }.build().map_err(Problem::failed)
}

fn http(url: &Url, key: Option<String>) -> Result<impl Transport<RoleClient> + use<>, Problem> {
    // A session that the server has forgotten has lost its state, so it must not be begun anew.
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .reinit_on_expired_session(false);
    config.auth_header = key;
    let _in_runtime = RUNTIME.enter();
    Ok(StreamableHttpClientTransport::with_client(http_client(url)?, config))
}
