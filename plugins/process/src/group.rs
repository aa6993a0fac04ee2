//! Ends a child, and all that it has started, however this process ends.

use std::{
    io,
    process::{Child, Command},
};

/// A process group, led by a shell that kills the group once its input is closed.
///
/// The system closes that pipe even if this process is killed and can run no code of its own.
pub struct ProcessGroup {
    watchdog: Child,
}

impl ProcessGroup {
    /// A new group, which `member` will start in.
    #[cfg(unix)]
    pub fn around(member: &mut Command) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        use std::process::Stdio;

        // It ignores the signals that a member may send to its own group, or draw from a terminal.
        const WATCH: &str = "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read line; kill -s KILL 0";
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let watchdog =
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        member.process_group(watchdog.id().cast_signed());
        Ok(Self { watchdog })
    }

    #[cfg(not(unix))]
    pub fn around(_: &mut Command) -> io::Result<Self> {
        Err(io::ErrorKind::NotFound.into())
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Waiting closes its input first.
        _ = self.watchdog.wait();
    }
}
