//! The library's errors. Each names a place, a cause and, where there is one, a mend.

use std::fmt;
use std::path::PathBuf;

/// A result whose error is [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Everything that can go wrong in Spikelet.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model asks for something that has no meaning or cannot be run.
    #[error("{0}")]
    Model(Box<ModelError>),
    /// A data file or array holds something that it must not.
    #[error("{place}: {message}")]
    Data {
        /// The file and line, or the position in an array.
        place: String,
        /// The cause and the mend.
        message: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// No GPU adapter is installed, or none has the name asked for.
    #[error("{0}")]
    NoAdapter(String),
    /// The GPU failed, or cannot hold the model.
    #[error("{0}")]
    Device(String),
    /// The engine cannot walk this model in the way that was asked for.
    #[error("{0}")]
    Schedule(String),
    /// A call or an option does not fit the simulation.
    #[error("{0}")]
    Usage(String),
    /// A state variable grew without bound.
    #[error("{0}")]
    Diverged(String),
}

/// A fault at one key of a model.
#[derive(Debug)]
#[non_exhaustive]
pub struct ModelError {
    /// The dotted path of the key, such as `populations.out.size`.
    pub key: String,
    /// The cause.
    pub message: String,
    /// The mend.
    pub help: Option<String>,
    /// The model file, if the model came from one.
    pub file: Option<PathBuf>,
    /// The number and text of the line that holds the key.
    pub line: Option<(usize, String)>,
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, &self.line) {
            (Some(file), Some((number, _))) => write!(f, "{}:{number}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.message)?;
        if let Some((number, text)) = &self.line {
            write!(f, "\n  {number} | {text}")?;
        }
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl Error {
    pub(crate) fn at(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Model(Box::new(ModelError {
            key: key.into(),
            message: message.into(),
            help: None,
            file: None,
            line: None,
        }))
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        if let Self::Model(fault) = &mut self {
            fault.help = Some(help.into());
        }
        self
    }

    /// `name` is not among the `known` names of some `kind` of thing.
    pub(crate) fn unknown<S: AsRef<str>>(
        key: impl Into<String>,
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::at(key, format!("there is no {kind} `{name}`")).help(suggest(name, known))
    }

    /// As [`Self::unknown`], for a name that a program passed.
    pub(crate) fn unknown_name<S: AsRef<str>>(kind: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self::Usage(format!("there is no {kind} `{name}`; {}", suggest(name, known)))
    }

    pub(crate) fn data(place: impl fmt::Display, message: impl Into<String>) -> Self {
        Self::Data { place: place.to_string(), message: message.into() }
    }

    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}

pub(crate) fn gigabytes(bytes: f64) -> String {
    match bytes.max(0.0) {
        bytes @ ..1e9 => format!("{:.0} MB", bytes / 1e6),
        bytes @ ..1e15 => format!("{:.1} GB", bytes / 1e9),
        bytes => format!("{:.1e} GB", bytes / 1e9),
    }
}

/// Offers the nearest known name, or all of them when none is near.
pub(crate) fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let name = name.to_lowercase();
    let distance = |other: &String| strsim::damerau_levenshtein(&name, &other.to_lowercase());
    let allowed = (name.rsplit('.').next().unwrap_or(&name).chars().count() / 3).max(1);
    match known.iter().min_by_key(|other| distance(other)) {
        None => "the model has none".into(),
        Some(nearest) if distance(nearest) <= allowed => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from `{}`", known.join("`, `")),
    }
}
