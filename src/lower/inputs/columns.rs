//! Takes an input's settings, and gives the columns of its tables that are its features.

use crate::data::{Pick, spelling};
use crate::error::{Error, Result};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::model::{Array, Input};

/// What a model says about one input's columns.
pub struct Columns<'a> {
    listed: Option<&'a [String]>,
    /// Those that a loaded network took. They may be renamed, but not moved.
    earlier: Option<&'a Vec<String>>,
    /// Those that hold classes, and so are no features.
    labels: Vec<String>,
}

impl<'a> Columns<'a> {
    pub fn new(loaded_run: &LoadedRun, key: &str, input: &'a Input, earlier: Option<&'a Vec<String>>) -> Result<Self> {
        let (LoadedRun { model, loader, .. }, key) = (loaded_run, format!("{key}.columns"));
        let files =
            model.phases.iter().map(|phase| &phase.labels).chain(model.readout.iter().map(|readout| &readout.labels));
        let labels: Vec<String> =
            files.flatten().filter_map(|data| Some(loader.heading(data.path()?)?.into())).collect();
        for (place, column) in input.columns.iter().flatten().enumerate() {
            let is_it = |heading: &String| spelling(heading) == spelling(column);
            if labels.iter().any(is_it) {
                return Err(Error::at(key, format!("{column:?} holds the labels, so it cannot be a feature")));
            } else if earlier.is_some_and(|earlier| earlier.iter().any(is_it) && !earlier.get(place).is_some_and(is_it))
            {
                return Err(Error::at(key, format!("the loaded network took {column:?} in another place"))
                    .help("leave `columns` out, and it takes the same ones"));
            }
        }
        Ok(Self { listed: input.columns.as_deref(), earlier, labels })
    }

    pub fn of_own_table(&self) -> Pick<'_> {
        self.listed.map_or_else(|| self.matching(self.earlier), Pick::Only)
    }

    /// The headings of the features, once the input's own table has been read.
    pub fn taken<'b>(&'b self, own: &'b Array) -> Option<&'b Vec<String>> {
        Some(&own.headings).filter(|own| !own.is_empty()).or(self.earlier)
    }

    /// For a phase's table, which stands in for that one.
    pub fn like<'b>(&'b self, own: &'b Array) -> Pick<'b> {
        match own.origin.is_reordered {
            // With no headings, its columns could be in the order of that file or in the order that was chosen.
            true => Pick::Only(&own.headings),
            false => self.matching(self.taken(own)),
        }
    }

    fn matching<'b>(&'b self, headings: Option<&'b Vec<String>>) -> Pick<'b> {
        headings.map_or(Pick::AllBut(&self.labels), |headings| Pick::Like(headings))
    }
}
