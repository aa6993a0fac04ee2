//! Starts workers with the `python3` on the path.

use std::{env, fs, num::NonZeroUsize, process::Command, time::Duration};

use inoculate_core::Problem;
use inoculate_model::Device;
use inoculate_process::Process;
use tempfile::TempDir;

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../inoculate_worker/", $name, ".py")))),*]
    };
}

const SOURCES: [(&str, &str); 8] =
    sources!("__init__", "channel", "group", "main", "model", "operations", "passes", "weights");

/// Which workers this process starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// All of them, which are so many.
    Here(NonZeroUsize),
    /// The one of this rank, among those that `torchrun` has started a process for.
    Torchrun(usize),
}

/// How workers are started.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Which of them.
    pub place: Place,
    /// What they compute on.
    pub device: Device,
    /// The threads that those on this machine share, unless `OMP_NUM_THREADS` is set.
    pub threads: usize,
    /// How long one may work without a sign of progress.
    pub timeout: Duration,
}

impl Default for Place {
    fn default() -> Self {
        Self::Here(NonZeroUsize::MIN)
    }
}

impl Place {
    /// This process's own, if `torchrun` has started it.
    pub fn under_torchrun() -> Option<Self> {
        env::var_os("TORCHELASTIC_RUN_ID")?;
        env::var("RANK").ok()?.parse().ok().map(Self::Torchrun)
    }
}

impl Launch {
    /// The processes, and the folder that they run from.
    pub(crate) fn start(&self) -> Result<(Vec<Process>, TempDir), Problem> {
        if self.device == Device::Wgpu {
            return Err(Problem::bad_input("PyTorch has no device `wgpu`; use `cuda` or `cpu`"));
        }
        let folder = write_sources().map_err(Problem::writing(&env::temp_dir()))?;
        let count = match self.place {
            Place::Here(count) => count.get(),
            Place::Torchrun(_) => 1,
        };
        let start = |rank: usize| {
            let mut command = Command::new("python3");
            // Python then imports from that folder, and not from the working one, which may be anyone's.
            command.arg(folder.path()).arg(self.device.to_string());
            for name in
                ["HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"]
            {
                command.env(name, "1");
            }
            if env::var_os("OMP_NUM_THREADS").is_none() {
                command.env("OMP_NUM_THREADS", (self.threads / count).max(1).to_string());
            }
            if let Place::Here(_) = self.place {
                meet_here(&mut command, rank, count, &folder);
            }
            Process::start_server(command).map_err(|problem| {
                Problem::bad_input(format!("the backend `torch` needs Python; {problem}"))
            })
        };
        Ok(((0..count).map(start).collect::<Result<_, _>>()?, folder))
    }
}

fn write_sources() -> std::io::Result<TempDir> {
    let folder = TempDir::with_prefix("inoculate-worker-")?;
    let package = folder.path().join("inoculate_worker");
    fs::create_dir(&package)?;
    for (name, source) in SOURCES {
        fs::write(package.join(name).with_extension("py"), source)?;
    }
    fs::write(
        folder.path().join("__main__.py"),
        "from inoculate_worker.main import main\nmain()\n",
    )?;
    Ok(folder)
}

/// Workers on one machine find each other through a file, and listen only on loopback.
fn meet_here(command: &mut Command, rank: usize, count: usize, folder: &TempDir) {
    command.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
    command.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, count.to_string())));
    command.env("INOCULATE_RENDEZVOUS", format!("file://{}/rendezvous", folder.path().display()));
    let loopback = if cfg!(target_os = "linux") { "lo" } else { "lo0" };
    command.envs(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"].map(|name| (name, loopback)));
}
