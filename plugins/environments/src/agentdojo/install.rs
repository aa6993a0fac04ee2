//! Finds a Python that has AgentDojo, and makes one on first use.

use std::{
    env,
    fs::{self, File},
    io,
    path::PathBuf,
    process::{Command, Stdio},
};

use inoculate_core::Problem;

/// The release of the package that the adapter was checked against.
pub const RELEASE: &str = "0.1.35";
/// Names a Python that has that release, so that nothing is installed.
const OWN_PYTHON: &str = "INOCULATE_AGENTDOJO_PYTHON";

pub fn python() -> Result<PathBuf, Problem> {
    if let Some(own) = env::var_os(OWN_PYTHON).filter(|path| !path.is_empty()) {
        return which::which(&own)
            .map_err(|error| Problem::bad_input(format!("{OWN_PYTHON}: {error}")));
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache
        .ok_or_else(|| Problem::failed(format!("there is no home folder; set {OWN_PYTHON}")))?;
    let folder = cache.join("inoculate").join(format!("agentdojo-{RELEASE}"));
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let done = folder.join("installed");
    let is_installed = || done.exists() && python.exists();
    if is_installed() {
        return Ok(python);
    }

    // Shards that start together install it once.
    fs::create_dir_all(&folder).map_err(Problem::writing(&folder))?;
    let lock =
        File::create(folder.with_added_extension("lock")).map_err(Problem::writing(&folder))?;
    lock.lock().map_err(Problem::writing(&folder))?;
    if !is_installed() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder))?;
        let package = format!("agentdojo=={RELEASE}");
        run(Command::new(&python).args(["-m", "pip", "install", "--progress-bar=off", &package]))?;
        fs::write(&done, "").map_err(Problem::writing(&done))?;
    }
    Ok(python)
}

/// Its progress goes to standard error, since standard output may be a summary in JSON.
fn run(command: &mut Command) -> Result<(), Problem> {
    let cause = match command.stdin(Stdio::null()).stdout(io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Problem::failed(format!(
        "cannot install AgentDojo: {command:?} failed ({cause}). It needs Python 3.10 or later with \
         venv; or install agentdojo=={RELEASE} yourself, and name that Python in {OWN_PYTHON}"
    )))
}
