//! The possible gaps of a spool, kept until someone has seen to them.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{json, storage::Storage};
use crate::{Result, wire::to_micros};

const FILE: &str = "gaps.json";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Gaps {
    pub(super) count: u64,
    pub(super) last_at_micros: Option<u64>,
}

pub(super) async fn load(storage: &Storage) -> Result<Gaps> {
    let Some(bytes) = storage.read(FILE).await? else { return Ok(Gaps::default()) };
    // The file is there only after a gap.
    let at_least_one = Gaps { count: 1, last_at_micros: None };
    Ok(json::decode_unless_damaged(&storage.describe(FILE), &bytes)?.unwrap_or(at_least_one))
}

/// Only the spool's holder adds. It reads the file each time, as anyone may have deleted it.
pub(super) async fn add(storage: &Storage, count: u64) -> Result<()> {
    let count = load(storage).await?.count + count;
    let gaps = Gaps { count, last_at_micros: Some(to_micros(SystemTime::now())) };
    storage.replace(FILE, json::encode(&gaps)?).await
}

pub(super) async fn forget(storage: &Storage) -> Result<()> {
    storage.delete(&[FILE.to_owned()]).await
}
