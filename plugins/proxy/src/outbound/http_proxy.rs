//! The HTTP proxy that a program's clients are given for every other host.

use std::{
    env,
    io::{self, Write},
    net::{SocketAddr, TcpStream, ToSocketAddrs},
};

use hyper::Uri;
use regex::bytes::regex;
use ureq::Proxy;

use super::{
    relay::{CONNECT_TIMEOUT, calls_a_model, carry, read_chunk},
    watch::{Host, Watch},
};

const VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// The variables that lead clients to the proxy at `own`, for every host but that one.
pub fn proxy_variables(own: SocketAddr) -> Vec<(&'static str, String)> {
    // Clients then send the login for the user's own proxy, to which their requests are passed on.
    let users = VARIABLES.iter().find_map(|name| env::var(name).ok()).unwrap_or_default();
    let login = users
        .rsplit_once('@')
        .map(|(login, _)| format!("{}@", login.rsplit("://").next().unwrap_or_default()));
    let address = format!("http://{}{own}", login.unwrap_or_default());
    let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, own.ip().to_string()));
    let proxies = VARIABLES.map(|name| (name, address.clone()));
    proxies.into_iter().chain(direct).chain([("NODE_USE_ENV_PROXY", "1".into())]).collect()
}

/// Whether a request that has this `start` names another host.
pub fn is_for_proxy(start: &[u8]) -> bool {
    regex!(r"^(CONNECT |[A-Z]+ http://)").is_match(start)
}

pub fn proxy(mut program: TcpStream, watch: &Watch) -> io::Result<()> {
    let mut chunk = read_chunk(&mut program)?;
    while !regex!(r"\r\n\r\n").is_match(&chunk) && chunk.len() < 1 << 16 {
        match read_chunk(&mut program)? {
            more if more.is_empty() => return Ok(()),
            more => chunk.extend(more),
        }
    }
    let line =
        regex!(r"(?-u)^([A-Z]+) (\S+) ").captures(&chunk).ok_or(io::ErrorKind::InvalidData)?;
    let is_tunnel = &line[1] == b"CONNECT";
    let target = Uri::try_from(&line[2]).map_err(io::Error::other)?;
    let address =
        format!("{}:{}", target.host().unwrap_or_default(), target.port_u16().unwrap_or(80));
    let host = watch.host(&address);
    let path = target.path_and_query().map_or("/", |path| path.as_str());
    let direct = [&line[1], b" ", path.as_bytes(), b" ", &chunk[line[0].len()..]].concat();
    if host == Host::Provider || host != Host::Harmless && !is_tunnel && calls_a_model(&direct) {
        watch.note_model(&address);
        return refuse(&mut program, "403 Forbidden");
    }
    if host == Host::Tracer {
        return refuse(&mut program, "403 Forbidden");
    }

    let next = users_proxy(&target);
    let Ok(upstream) = connect(next.as_deref().unwrap_or(&address)) else {
        if is_tunnel {
            watch.admits_unread(&address);
        }
        return refuse(&mut program, "502 Bad Gateway");
    };
    let first = match (is_tunnel, next) {
        (true, None) => program.write_all(b"HTTP/1.1 200 OK\r\n\r\n").map(|()| None)?,
        (_, Some(_)) => Some(chunk),
        (false, None) => Some(closing(&direct)),
    };
    carry(program, upstream, &address, first, watch)
}

/// `request` as the last on its connection, since the next may be for another host.
fn closing(request: &[u8]) -> Vec<u8> {
    let end = regex!(r"\r\n\r\n").find(request).map_or(request.len(), |end| end.start());
    let head = regex!(r"(?i-u)\r\n(proxy-[a-z]+:[^\r]*|connection: *keep-alive)")
        .replace_all(&request[..end], b"");
    [&head, &b"\r\nConnection: close"[..], &request[end..]].concat()
}

fn users_proxy(target: &Uri) -> Option<String> {
    let is_near = matches!(target.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let proxy = Proxy::try_from_env().filter(|proxy| !is_near && !proxy.is_no_proxy(target))?;
    Some(format!("{}:{}", proxy.host(), proxy.port()))
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut streams = address
        .to_socket_addrs()?
        .map(|address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    streams.find(Result::is_ok).unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
}

fn refuse(program: &mut TcpStream, status: &str) -> io::Result<()> {
    write!(program, "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}
