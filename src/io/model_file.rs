//! Reads model files, applies overrides, and points errors at their lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::text::decode;
use crate::error::{Error, Result, suggest};
use crate::model::{Attachment, Model, ModelFile};

/// The most characters of a line that an error quotes.
const QUOTED: usize = 110;

impl Model {
    /// Reads a model file. Its data files are read when a simulation is built.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &[] as &[&str])
    }

    /// Reads a model file with some keys replaced, each given as `dotted.key=value`.
    pub fn load_with(path: impl AsRef<Path>, overrides: &[impl AsRef<str>]) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(&decode(&std::fs::read(path).map_err(Error::io(path))?), path, overrides)
    }

    /// As [`load_with`](Self::load_with), for the text that a file at `path` would hold.
    pub fn parse(text: &str, path: impl AsRef<Path>, overrides: &[impl AsRef<str>]) -> Result<Self> {
        Self::read(text, path.as_ref(), &Vec::from_iter(overrides.iter().map(AsRef::as_ref)))
    }

    /// Not generic, so that a program does not compile the parser again.
    fn read(text: &str, path: &Path, overrides: &[&str]) -> Result<Self> {
        let (path, table) = (path.into(), Table::new().into());
        let mut file = ModelFile { path, text: text.into(), table, overridden: Vec::new() };
        file.table = Value::Table(text.parse().map_err(|cause: toml::de::Error| {
            let error = Error::at("", format!("this is not valid TOML: {}", cause.message().trim()));
            point_at(error, &file, cause.span().map(|span| span.start))
        })?);
        for assignment in overrides {
            file.overridden.push(apply(&mut file.table, assignment)?);
        }
        match serde_path_to_error::deserialize::<_, Model>(file.table.clone()) {
            Ok(model) => Ok(Self { file: Some(Arc::new(file)), ..model }),
            Err(cause) => Err(locate(explain(&cause), Some(&file))),
        }
    }

    /// The TOML that it was read from, with the overrides and with a `folder`, so that it runs from anywhere.
    /// Later changes in code are not in it.
    pub fn source(&self) -> Option<String> {
        let mut table = self.file.as_ref()?.table.as_table()?.clone();
        let folder = std::path::absolute(Path::new(".").join(self.base_folder())).ok()?;
        table.insert("folder".into(), folder.to_string_lossy().as_ref().into());
        Some(model_text(table))
    }

    pub(super) fn base_folder(&self) -> PathBuf {
        let own = self.file.as_ref().and_then(|file| file.path.parent());
        own.into_iter().chain(self.folder.as_deref()).collect()
    }

    /// Holds a data file in memory. Where the model names `path`, these bytes are read in place of the disk's.
    pub fn attach(&mut self, path: impl Into<PathBuf>, bytes: impl AsRef<[u8]> + Send + Sync + 'static) {
        self.attachments.insert(path.into(), Attachment(Arc::new(bytes)));
    }
}

/// A model file. TOML's own writer would put a sweep's ranges after its lists, and so turn the grid.
pub fn model_text(table: Table) -> String {
    let is_section = |value: &Value| match value {
        Value::Array(list) => !list.is_empty() && list.iter().all(Value::is_table),
        other => other.is_table(),
    };
    let (sections, keys): (Table, Table) = table.into_iter().partition(|(_, value)| is_section(value));
    let section = |(name, section): (String, Value)| match section {
        Value::Table(sweep) if name == "sweep" => {
            let lines = sweep.into_iter().map(|(parameter, values)| format!("{} = {values}\n", Value::from(parameter)));
            format!("\n[sweep]\n{}", String::from_iter(lines))
        }
        section => format!("\n{}", Table::from_iter([(name, section)])),
    };
    keys.to_string() + &String::from_iter(sections.into_iter().map(section))
}

/// The parts of a dotted key, which TOML itself takes apart.
fn split_key(key: &str) -> Option<Vec<String>> {
    let root = Value::Table(format!("{key} = 0").parse().ok()?);
    let nested = std::iter::successors(root.as_table(), |table| table.values().next()?.as_table());
    nested.map(|table| table.keys().next().cloned()).collect()
}

/// Sets one key, and returns its parts. In a list of phases, a part is a phase's name or its position.
fn apply(root: &mut Value, assignment: &str) -> Result<Vec<String>> {
    let fault = |cause: &str| Error::Usage(format!("cannot set `{assignment}`: {cause}"));
    let (key, text) = assignment.split_once('=').ok_or_else(|| fault("write it as KEY=VALUE"))?;
    let mut path = split_key(key).ok_or_else(|| fault("the key is not a dotted path such as populations.out.size"))?;
    // A shell takes the quotes from a name such as "out.tau_m".
    let names_parameters = |at: usize| {
        path[at] == "sweep" && at == 0 || path[0] == "phases" && at == 2 && ["set", "schedule"].contains(&&*path[at])
    };
    if let Some(at) = (0..path.len().saturating_sub(2)).find(|&at| names_parameters(at) && !path[at + 1].contains('.'))
    {
        let parameter = path.remove(at + 2);
        path[at + 1] += &format!(".{parameter}");
    }
    let text = text.trim();
    let value = match text.parse::<Value>() {
        Ok(value) => value,
        Err(cause) if text.starts_with(['[', '{', '"', '\'']) => return Err(fault(cause.message())),
        Err(_) => Value::String(text.into()),
    };
    let mut place = root;
    for part in &path {
        place = match place {
            Value::Table(table) => table.entry(part).or_insert(Value::Table(Table::new())),
            Value::Array(list) => {
                let names: Vec<&str> = list.iter().filter_map(|item| item.get("name")?.as_str()).collect();
                let unknown = fault(&format!("the list has no entry `{part}`; {}", suggest(part, &names)));
                let index = list.iter().position(|item| item.get("name").and_then(Value::as_str) == Some(part));
                index.or(part.parse().ok()).and_then(|index| list.get_mut(index)).ok_or(unknown)?
            }
            other => return Err(fault(&format!("`{other}` has no key `{part}`; set the whole value"))),
        };
    }
    *place = value;
    Ok(path)
}

/// Puts serde's complaint in the words of a model file.
fn explain(cause: &serde_path_to_error::Error<toml::de::Error>) -> Error {
    let part = |segment: &Segment| match segment {
        Segment::Map { key } if key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') => {
            Some(key.clone())
        }
        Segment::Map { key } => Some(format!("{key:?}")),
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Enum { .. } | Segment::Unknown => None,
    };
    let key = cause.path().iter().filter_map(part).collect::<Vec<_>>().join(".");
    let message = cause.inner().message();
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match (message.split(" `").next(), &quoted[..]) {
        (Some("unknown field"), [name, known @ ..]) => Error::unknown(key, "key", name, known),
        (Some("unknown variant"), [name, known @ ..]) => Error::unknown(key, "choice", name, known),
        (Some("missing field"), [name]) => {
            Error::at(key, format!("the key `{name}` is missing")).help("add it; it has no default")
        }
        _ => {
            let plain = [
                ("expected u32", "expected a whole number from 0 to 4294967295"),
                ("expected u64", "expected a whole number of 0 or more"),
                ("expected f64", "expected a number"),
                ("expected path string", "expected a file's path in quotes"),
                ("expected a sequence", "expected a list"),
                ("expected a map", "expected a table"),
                ("expected struct", "expected a table with the keys of"),
                ("invalid type: map", "found a table"),
                ("invalid type: sequence", "found a list"),
                ("invalid type:", "found"),
                ("invalid value:", "found"),
                ("floating point", "the decimal"),
            ];
            Error::at(key, plain.iter().fold(message.to_owned(), |text, (jargon, words)| text.replace(jargon, words)))
        }
    }
}

/// Adds the file and line to an error at a key: the line of the key, or else of the nearest table around it.
pub fn locate(error: Error, file: Option<&ModelFile>) -> Error {
    let (Error::Model(fault), Some(file)) = (&error, file) else { return error };
    let path = split_key(&fault.key).unwrap_or_default();
    let is_overridden = file.overridden.iter().any(|overridden| path.starts_with(overridden));
    let root =
        DeTable::parse(&file.text).ok().filter(|_| !is_overridden).map(|table| DeValue::Table(table.into_inner()));
    let (mut place, mut offset) = (root.as_ref(), None);
    for part in &path {
        let is_named = |item: &&toml::Spanned<DeValue>| {
            item.get_ref().get("name").and_then(|name| name.get_ref().as_str()) == Some(part)
        };
        let found = place.and_then(|value| match value.as_array() {
            Some(list) => list.iter().find(is_named).or_else(|| list.get(part.parse::<usize>().ok()?)),
            None => value.get(part.as_str()),
        });
        (place, offset) = (found.map(|found| found.get_ref()), found.map(|found| found.span().start).or(offset));
    }
    point_at(error, file, offset)
}

fn point_at(mut error: Error, file: &ModelFile, offset: Option<usize>) -> Error {
    if let Error::Model(fault) = &mut error {
        fault.file = Some(file.path.clone());
        fault.line = offset.and_then(|offset| {
            let index = file.text.as_bytes().get(..offset)?.iter().filter(|byte| **byte == b'\n').count();
            Some((index + 1, file.text.lines().nth(index)?.trim().chars().take(QUOTED).collect()))
        });
    }
    error
}
