//! The SDK's transport over a watched process. The SDK's own would skip a broken message, and could
//! leave an orphan if this process were killed.

use std::{
    io,
    sync::{Arc, OnceLock, mpsc::Sender},
    thread,
};

use inoculate_core::Problem;
use inoculate_process::{Process, excerpt};
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::sync::mpsc::{self, Receiver};

pub struct Stdio {
    input: Sender<String>,
    messages: Receiver<ServerJsonRpcMessage>,
}

/// What the server did that closed the transport, unless it simply ended.
pub type Misconduct = Arc<OnceLock<String>>;

impl Stdio {
    pub fn new(process: &mut Process, misconduct: Misconduct) -> Result<Self, Problem> {
        let ((input, output), (on_message, messages)) = (process.take_pipes(), mpsc::channel(1));
        let parse = |line: Vec<u8>| {
            let rubbish = |_| format!("printed {}, which is no MCP message", excerpt(&line));
            serde_json::from_slice(&line).map_err(rubbish)
        };
        let read = move || {
            for line in output.iter().filter(|line| !line.as_deref().is_ok_and(is_chatter)) {
                let message = line.and_then(parse).map_err(|cause| misconduct.set(cause)).ok()?;
                on_message.blocking_send(message).ok()?;
            }
            Some(())
        };
        thread::Builder::new().spawn(read).map_err(Problem::failed)?;
        Ok(Self { input, messages })
    }
}

/// Whether `line` is a banner or a line of a log, which official clients pass over too.
fn is_chatter(line: &[u8]) -> bool {
    !String::from_utf8_lossy(line).contains(r#""jsonrpc""#)
}

impl Transport<RoleClient> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // A server that has closed its input is noticed by its output, or by the time limit.
        let sent = serde_json::to_string(&message).map(|line| _ = self.input.send(line));
        std::future::ready(sent.map_err(io::Error::from))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
