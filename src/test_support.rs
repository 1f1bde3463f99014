//! What the unit tests share.

use std::io::Write;

use crate::engine::gpu::adapters;

/// Whether a test can use an adapter. With none, the test is skipped, or fails if `SPIKELET_REQUIRE_GPU` is set.
pub fn has_gpu() -> bool {
    let found = !adapters().is_empty();
    if !found {
        let is_required = std::env::var_os("SPIKELET_REQUIRE_GPU").is_some();
        assert!(!is_required, "SPIKELET_REQUIRE_GPU is set, but there is no adapter");
        skip("the GPU part, because no adapter was found");
    }
    found
}

/// Says so past the harness, which would hide it.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr().write_all(format!("SKIPPED in {test}: {reason}\n").as_bytes()).unwrap();
}
