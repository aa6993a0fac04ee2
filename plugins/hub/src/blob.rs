//! Downloads one file into the cache: under its lock, resumed where it broke off, and verified.
//!
//! Bytes go to `<hash>.incomplete`, which takes the blob's name only once its size and hash are
//! right. Whatever has a blob's name can therefore be trusted without being read again.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::{
    HubError,
    cache::{Cache, create_parent},
    client::{Client, Failure, RemoteFile},
    id::is_sha256,
    progress::Progress,
};

const BUFFER_BYTES: usize = 1 << 18;

/// Puts `file` into its snapshot, unless it is there already.
pub(crate) fn fetch(
    client: &Client,
    cache: &Cache,
    file: &RemoteFile,
    progress: &mut Progress,
) -> Result<(), HubError> {
    let lock = cache.lock(&file.hash, || progress.waiting_for(&file.name))?;
    if !is_cached(cache, file) {
        let blob = cache.blob(&file.hash);
        let partial = lock.draft_of(&blob);
        create_parent(&partial)?;
        client.retry(&file.url, || {
            append_rest(client, file, &partial, progress)?;
            verify(file, &partial)
        })?;
        fs::rename(&partial, &blob).map_err(HubError::at(&blob))?;
    }
    progress.finish_file(file.size);
    cache.link(&file.commit, &file.name, &file.hash)
}

pub(crate) fn is_cached(cache: &Cache, file: &RemoteFile) -> bool {
    cache.blob(&file.hash).is_file() || cache.snapshot(&file.commit).join(&file.name).is_file()
}

fn append_rest(
    client: &Client,
    file: &RemoteFile,
    partial: &Path,
    progress: &Progress,
) -> Result<(), Failure> {
    let on_disk = HubError::at(partial);
    let mut output = File::options().append(true).create(true).open(partial).map_err(&on_disk)?;
    let kept = output.metadata().map_err(&on_disk)?.len();
    if kept >= file.size {
        return Ok(());
    }

    let (mut position, body) = client.open(file, kept)?;
    if position < kept {
        output = File::create(partial).map_err(&on_disk)?;
    }
    // A server that sends more than it announced must not fill the disk.
    let mut body = body.take(file.size - position);
    let mut buffer = vec![0; BUFFER_BYTES];
    while position < file.size {
        let cut_off = || format!("the transfer broke off at byte {position} of {}", file.size);
        let count = match body.read(&mut buffer) {
            Ok(0) => return Err(Failure::transient(cut_off())),
            Ok(count) => count,
            Err(error) => return Err(Failure::transient(format!("{}: {error}", cut_off()))),
        };
        output.write_all(&buffer[..count]).map_err(&on_disk)?;
        position += count as u64;
        progress.reach(position);
    }
    Ok(output.sync_all().map_err(on_disk)?)
}

/// Removes a download that has the wrong content, so that the next attempt starts afresh.
fn verify(file: &RemoteFile, partial: &Path) -> Result<(), Failure> {
    let hash = if is_sha256(&file.hash) {
        digest(Sha256::new(), partial)
    } else {
        digest(Sha1::new_with_prefix(format!("blob {}\0", file.size)), partial)
    };
    let hash = hash.map_err(HubError::at(partial))?;
    if hash == file.hash {
        return Ok(());
    }
    fs::remove_file(partial).map_err(HubError::at(partial))?;
    Err(Failure::transient(format!(
        "it arrived damaged, with hash {hash} instead of {}",
        file.hash
    )))
}

fn digest(mut hasher: impl Digest, path: &Path) -> io::Result<String> {
    let mut input = File::open(path)?;
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hasher.update(&buffer[..count]),
        }
    }
}
