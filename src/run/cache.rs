//! Remembers what was learned about a device, from one process to the next. Losing any of it costs only time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

/// Serves a process whose cache folder cannot be written.
fn in_memory() -> MutexGuard<'static, BTreeMap<String, String>> {
    static ENTRIES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each entry has a file of its own, so that processes need no lock. A torn file does not parse, and counts as missing.
fn path(key: &str) -> Option<PathBuf> {
    // The stand-ins and faulty devices of unit tests must leave nothing behind.
    if cfg!(test) {
        return None;
    }
    let chosen = std::env::var_os("SPIKELET_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("spikelet")))?;
    Some(folder.join(format!("{:032x}.json", xxh3_128(key.as_bytes()))))
}

pub fn recall<T: DeserializeOwned>(key: &str) -> Option<T> {
    let known = in_memory().get(key).cloned();
    let text = known.or_else(|| std::fs::read_to_string(path(key)?).ok())?;
    let (saved_key, value): (String, T) = serde_json::from_str(&text).ok()?;
    (saved_key == key).then_some(value)
}

pub fn remember(key: &str, value: &impl Serialize) {
    let text = serde_json::json!([key, value]).to_string();
    if let Some(path) = path(key) {
        _ = path.parent().map(std::fs::create_dir_all);
        _ = std::fs::write(path, &text);
    }
    in_memory().insert(key.into(), text);
}
