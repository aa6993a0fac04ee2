//! Has Linux stop a program at each `connect`, so that the connection can be led through the relay.

#![allow(unsafe_code, reason = "no library wraps seccomp's notifications without C code")]

use std::{
    fs::{self, File},
    io, mem,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::Arc,
    thread,
};

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use socket2::Socket;

use super::{
    relay::{CONNECT_TIMEOUT, carry},
    watch::Watch,
};

const DNS: u16 = 53;
/// The ports of MySQL, PostgreSQL, Redis and MongoDB.
const DATABASES: [u16; 4] = [3306, 5432, 6379, 27017];

/// Runs `start`, and watches the processes that it starts. Where the kernel refuses, they go unwatched.
pub fn start_watched<T: Send>(watch: &Arc<Watch>, start: impl FnOnce() -> T + Send) -> T {
    // A filter holds for one thread and for what that starts, so it gets a thread of its own.
    let (started, listener) = thread::scope(|scope| {
        let filtered = scope.spawn(|| {
            let listener = install_filter();
            (start(), listener)
        });
        filtered.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    if let Ok(listener) = listener {
        let watch = watch.clone();
        _ = thread::Builder::new().spawn(move || supervise(&Arc::new(listener), &watch));
    }
    started
}

fn new_descriptor(result: c_long) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just opened it for this process, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as i32) })
}

fn install_filter() -> io::Result<OwnedFd> {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_connect as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` points at `steps`, which outlive the call. Both calls change this thread alone.
    new_descriptor(unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

/// Ends once all the watched processes have.
fn supervise(listener: &Arc<OwnedFd>, watch: &Arc<Watch>) {
    loop {
        let mut ready = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is given one valid entry.
        let has_event = unsafe { libc::poll(&raw mut ready, 1, -1) } > 0;
        if has_event && ready.revents & libc::POLLIN == 0 {
            return;
        }
        // SAFETY: it holds only integers, and the kernel demands that they be zero.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        let mut receive =
            || unsafe { libc::ioctl(ready.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
        if !has_event || receive() < 0 {
            continue;
        }
        let is_elsewhere = |address: &SocketAddr| *address != watch.own && address.port() != DNS;
        let stopped = Stopped { listener: listener.clone(), call, outcome: None };
        let watch = watch.clone();
        if let Some(address) = stopped.address().filter(is_elsewhere) {
            _ = thread::Builder::new().spawn(move || stopped.lead_through_relay(address, &watch));
        }
    }
}

/// A thread that waits in `connect`. It goes on when this is dropped.
struct Stopped {
    listener: Arc<OwnedFd>,
    call: seccomp_notif,
    /// The call's error number, or 0. With nothing, the kernel makes the call itself.
    outcome: Option<i32>,
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let flags =
            if self.outcome.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let mut response = seccomp_notif_resp {
            id: self.call.id,
            val: 0,
            error: -self.outcome.unwrap_or(0),
            flags,
        };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the thread has gone.
        unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw mut response,
            )
        };
    }
}

impl Stopped {
    fn address(&self) -> Option<SocketAddr> {
        let ([_, pointer, length, ..], mut bytes) = (self.call.data.args, [0; 24]);
        let memory = File::open(format!("/proc/{}/mem", self.call.pid)).ok()?;
        memory.read_exact_at(&mut bytes[..(length as u32).min(24) as usize], pointer).ok()?;
        let ip = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
            libc::AF_INET => IpAddr::from(<[u8; 4]>::try_from(&bytes[4..8]).ok()?),
            libc::AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(&bytes[8..]).ok()?),
            _ => return None,
        };
        Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes([bytes[2], bytes[3]])))
    }

    fn is_tcp(&self) -> bool {
        let path = format!("/proc/{}/fd/{}\0", self.call.pid, self.call.data.args[0] as i32);
        let mut name = [0_u8; 32];
        // SAFETY: both strings end in a zero, and `name` has the stated size.
        unsafe {
            libc::getxattr(
                path.as_ptr().cast(),
                c"system.sockprotoname".as_ptr(),
                name.as_mut_ptr().cast(),
                name.len(),
            )
        };
        name.starts_with(b"TCP") || name.starts_with(b"MPTCP")
    }

    /// The program's own socket.
    fn socket(&self) -> io::Result<Socket> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.call.pid))?;
        let group =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse::<i32>().ok());
        // SAFETY: it takes only integers.
        let process =
            new_descriptor(unsafe { libc::syscall(libc::SYS_pidfd_open, group.unwrap_or(-1), 0) })?;
        let number = self.call.data.args[0] as i32;
        // SAFETY: it takes only integers.
        new_descriptor(unsafe {
            libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0)
        })
        .map(Socket::from)
    }

    fn lead_through_relay(mut self, address: SocketAddr, watch: &Watch) -> io::Result<()> {
        if !self.is_tcp() {
            return Ok(());
        }
        let Ok(socket) = self.socket() else {
            // As in a container with Docker's default limits. The connection is seen, but not its content.
            self.outcome = (!DATABASES.contains(&address.port())
                && !watch.admits_unread(&address.to_string()))
            .then_some(libc::EACCES);
            return Ok(());
        };
        // A signal can make the program repeat the call.
        if socket.peer_addr().is_ok() {
            self.outcome = Some(0);
            return Ok(());
        }
        let host = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT);
        watch.note_attempt(address, host.is_ok());
        let both = host.and_then(|host| Ok((accept_from(&socket, address)?, host)));
        self.outcome = Some(
            both.as_ref()
                .map_or_else(|error| error.raw_os_error().unwrap_or(libc::ETIMEDOUT), |_| 0),
        );
        drop((self, socket));
        both.and_then(|(program, host)| carry(program, host, &address.to_string(), None, watch))
    }
}

/// Connects `socket`, which was meant for `address`, to this process. Gives the other end.
fn accept_from(socket: &Socket, address: SocketAddr) -> io::Result<TcpStream> {
    let loopback = if address.is_ipv6() {
        IpAddr::from(Ipv6Addr::LOCALHOST)
    } else {
        Ipv4Addr::LOCALHOST.into()
    };
    let listener = TcpListener::bind((loopback, 0))?;
    let mut relay = listener.local_addr()?;
    if address.is_ipv4() && socket.local_addr()?.is_ipv6() {
        relay.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
    }
    match socket.connect(&relay.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => {}
    }
    let (stream, peer) = listener.accept()?;
    let is_program = socket.local_addr()?.as_socket().is_some_and(|own| own.port() == peer.port());
    if is_program { Ok(stream) } else { Err(io::ErrorKind::ConnectionAborted.into()) }
}
