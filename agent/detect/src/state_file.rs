//! The agent's state file: where it is, its format number, and reading it. Only the agent writes it.
//!
//! The file holds a [`NodeState`] with the agent's own fields beside it. A new field with a default needs no new
//! format. `agent/tests/formats/released/` keeps a file of each release, and every later one must read those whole.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use anyhow::Context;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sickbay_api::text::printable;

use crate::node_state::NodeState;

pub const DEFAULT_DIRECTORY: &str = "/var/lib/sickbay";
pub const STATE_FILE: &str = "state.json";
pub const MAX_BYTES: usize = 1 << 20;
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    state: T,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it has format {0}, from a later release; this one reads format {FORMAT}")]
    Later(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

pub fn encode(state: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { format: FORMAT, state })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unusable> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    if bytes.len() > MAX_BYTES {
        return Err(Unusable::Damaged("it is larger than 1 MiB".into()));
    }
    let damaged = |error: serde_json::Error| Unusable::Damaged(printable(&error.to_string(), 200));
    let Version { format, .. } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format > FORMAT {
        return Err(Unusable::Later(format));
    }
    Ok(serde_json::from_slice::<Versioned<T>>(bytes).map_err(damaged)?.state)
}

/// `None` if there is no such file. Reads one byte more than the limit at most, so that [`decode`] can refuse it.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        file => file?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| Some(bytes)),
    }
}

/// What an agent has saved about the node, if anything, read without disturbing that agent.
pub fn peek(directory: &Path) -> anyhow::Result<Option<NodeState>> {
    let path = directory.join(STATE_FILE);
    let decoded = || anyhow::Ok(read(&path)?.map(|bytes| decode(&bytes)).transpose()?);
    decoded().with_context(|| format!("cannot read {}", path.display()))
}
