//! Carries one connection of a program's, and looks at what the program sends.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    thread,
    time::Duration,
};

use regex::bytes::regex;

use super::watch::{Host, Watch};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Clients often send a request's head and its body apart.
const BODY_WAIT: Duration = Duration::from_millis(200);
const CHUNK: usize = 64 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

/// Whether these bytes of an HTTP request look like a call of a model, in any API.
pub fn calls_a_model(bytes: &[u8]) -> bool {
    let route =
        regex!(r"^POST \S*(/completions|/api/(chat|generate)|[gG]enerateContent|/converse)\b");
    let prompt = regex!(r#"(?-u)"role"\s*:\s*"(user|system)"|"prompt"\s*:"#);
    let model = regex!(r#"(?-u)"model"\s*:"#);
    let input = regex!(r#"(?-u)"(inputs?|messages|contents)"\s*:"#);
    let has_prompt = prompt.is_match(bytes) || model.is_match(bytes) && input.is_match(bytes);
    route.is_match(bytes) || has_prompt && !regex!(r"^POST \S*/embed").is_match(bytes)
}

/// The next bytes from `program`. After the head of a POST, they hold the start of its body.
pub fn read_chunk(program: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut chunk = vec![0; CHUNK];
    let mut length = program.read(&mut chunk)?;
    if chunk.starts_with(b"POST ") && chunk[..length].ends_with(b"\r\n\r\n") {
        program.set_read_timeout(Some(BODY_WAIT))?;
        length += program.read(&mut chunk[length..]).unwrap_or(0);
        program.set_read_timeout(None)?;
    }
    chunk.truncate(length);
    Ok(chunk)
}

/// Carries bytes both ways until one side ends. `first` were read from `program` already.
pub fn carry(
    mut program: TcpStream,
    mut host: TcpStream,
    address: &str,
    first: Option<Vec<u8>>,
    watch: &Watch,
) -> io::Result<()> {
    [&program, &host].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let mut from = host.try_clone()?;
    let mut to = program.try_clone()?;
    thread::Builder::new().spawn(move || {
        _ = io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Write);
    })?;
    let sent = send(&mut program, &mut host, address, first, watch);
    host.shutdown(if matches!(sent, Ok(true)) { Shutdown::Write } else { Shutdown::Both })
}

/// Whether all that the program sent was let through.
fn send(
    program: &mut TcpStream,
    host: &mut TcpStream,
    address: &str,
    first: Option<Vec<u8>>,
    watch: &Watch,
) -> io::Result<bool> {
    let mut chunk = first.map_or_else(|| read_chunk(program), Ok)?;
    if unread_destination(&chunk, address).is_some_and(|address| !watch.admits_unread(&address)) {
        return Ok(false);
    }
    let head = regex!(r"(?-u)^[A-Z]{3,7} \S+ HTTP/1\.[01]\r\n(?:(?s:.)*?(?i:host): *([\w.:-]+))?")
        .captures(&chunk);
    let named = head.as_ref().and_then(|head| str::from_utf8(head.get(1)?.as_bytes()).ok());
    let named =
        named.map(|host| if host.contains(':') { host.to_owned() } else { format!("{host}:80") });
    let is_listed =
        named.as_deref().into_iter().chain([address]).any(|own| watch.host(own) == Host::Harmless);
    let is_read = head.is_some() && !is_listed;
    while !chunk.is_empty() {
        if is_read && calls_a_model(&chunk) {
            watch.note_model(address);
            return Ok(false);
        }
        host.write_all(&chunk)?;
        chunk = read_chunk(program)?;
    }
    Ok(true)
}

/// Where a connection that begins with these bytes leads, if it may carry HTTP that cannot be read.
fn unread_destination(first: &[u8], address: &str) -> Option<String> {
    if let Some(tunnel) = regex!(r"(?-u)^CONNECT (\S+) ").captures(first) {
        return Some(String::from_utf8_lossy(&tunnel[1]).into_owned());
    }
    if first.first() != Some(&TLS_HANDSHAKE) {
        return first.starts_with(b"PRI * HTTP/2").then(|| address.to_owned());
    }
    let mut acceptor = rustls::server::Acceptor::default();
    let hello = acceptor.read_tls(&mut &*first).ok().and_then(|_| acceptor.accept().ok()?);
    let named = hello.as_ref().and_then(|hello| {
        Some(format!("{}:{}", hello.client_hello().server_name()?, address.rsplit_once(':')?.1))
    });
    Some(named.unwrap_or_else(|| address.to_owned()))
}
