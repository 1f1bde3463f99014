//! The standard workloads, which the binary carries.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

macro_rules! workload {
    ($folder:literal, $name:literal) => {
        ($name, include_str!(concat!("../../", $folder, "/", $name, ".toml")))
    };
}

/// Each one's name and model.
const WORKLOADS: [(&str, &str); 11] = [
    workload!("workloads", "trials"),
    workload!("workloads", "layer"),
    workload!("workloads", "coba"),
    workload!("workloads", "brunel-static"),
    workload!("workloads", "brunel"),
    workload!("workloads", "mnist"),
    workload!("workloads", "hh"),
    workload!("workloads", "song"),
    workload!("workloads", "polychronous"),
    workload!("workloads", "connectome"),
    workload!("examples", "microcircuit"),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    WORKLOADS.into_iter().map(|(name, _)| name)
}

/// Writes a workload's files, and returns its model's path. `None` if no workload has that name.
pub fn unpack(name: &str, folder: &Path) -> std::io::Result<Option<PathBuf>> {
    let Some((_, model)) = WORKLOADS.into_iter().find(|(known, _)| *known == name) else { return Ok(None) };
    match name {
        "trials" => std::fs::write(folder.join("patterns.csv"), include_str!("../../workloads/patterns.csv"))?,
        "mnist" => std::fs::write(folder.join("images.idx"), random_images())?,
        _ => {}
    }
    let path = folder.join(format!("{name}.toml"));
    std::fs::write(&path, model).map(|()| Some(path))
}

/// An IDX file of images with as many lit pixels as MNIST's have, and as bright.
fn random_images() -> Vec<u8> {
    const IMAGES: u32 = 1024;
    let header = [0x803, IMAGES, 28, 28].into_iter().flat_map(u32::to_be_bytes);
    let pixels = (0..IMAGES * 784).map(|pixel| if xxh3_64(&pixel.to_le_bytes()) % 100 < 19 { 173 } else { 0 });
    header.chain(pixels).collect()
}
