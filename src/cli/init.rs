//! `spikelet init`: writes one of the examples that the binary carries.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, File, include_dir};

use crate::{Error, OutputFolder};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples");
const SCHEMA: &str = "model.schema.json";

fn models() -> impl Iterator<Item = (String, &'static str)> {
    let model =
        |file: &'static File| Some((file.path().to_str()?.strip_suffix(".toml")?.into(), file.contents_utf8()?));
    EXAMPLES.files().filter_map(model)
}

pub fn list() -> Result<()> {
    for (name, text) in models() {
        let comment = Vec::from_iter(text.lines().map_while(|line| line.strip_prefix("# "))).join(" ");
        writeln!(stdout(), "{name:16} {}", comment.split_inclusive(". ").next().unwrap_or_default().trim())?;
    }
    Ok(())
}

pub fn init(name: &str, folder: Option<PathBuf>) -> Result<()> {
    let unknown = || Error::unknown_name("example", name, models().map(|(name, _)| name));
    let (_, text) = models().find(|(known, _)| known == name).ok_or_else(unknown)?;
    let folder = OutputFolder::claim(folder.unwrap_or(name.into()))?;
    folder.begin(&Default::default(), &[], 0.0)?;
    let write = |name: &str, contents: &[u8]| folder.write(name, |file| file.write_all(contents));
    write("model.toml", format!("#:schema ./{SCHEMA}\n{text}").as_bytes())?;
    write(SCHEMA, crate::model::json_schema().as_bytes())?;
    for (name, file) in EXAMPLES.files().map(|file| (file.path().to_string_lossy(), file)) {
        if text.contains(&format!("{name:?}")) {
            write(&name, file.contents())?;
        }
    }
    folder.release()?;
    let model = Path::join(folder.path(), "model.toml");
    Ok(writeln!(stdout(), "Now edit {0}, or run it:\n  spikelet run {0} --report", model.display())?)
}
