//! Chooses the columns of a table that are an input's features.

use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::learned::Learned;
use crate::error::{Error, Result, suggest};
use crate::model::{Array, Input, Origin};

/// What a model says about one input's columns.
pub(super) struct Columns<'a> {
    listed: Option<&'a [String]>,
    /// Those that a loaded network took. They may be renamed, but not moved.
    earlier: Option<&'a Vec<String>>,
    /// Those that hold classes, and so are no features.
    labels: Vec<String>,
}

impl<'a> Columns<'a> {
    pub fn new(learned: &Learned, key: &str, input: &'a Input, earlier: Option<&'a Vec<String>>) -> Result<Self> {
        let (Learned { model, loader, .. }, key) = (learned, format!("{key}.columns"));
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

/// Whether a table has one of the `wanted` headings in another place.
pub(super) fn is_moved(headings: &[String], wanted: &[String]) -> bool {
    let known = HashSet::<String>::from_iter(wanted.iter().map(|name| spelling(name)));
    let pairs = headings.iter().zip(wanted).map(|(heading, name)| (spelling(heading), spelling(name)));
    pairs.into_iter().any(|(heading, name)| heading != name && known.contains(&heading))
}

/// A name without its letter case, spacing and Unicode form. Headings with the same spelling mean the same, unless a
/// table has both.
pub(super) fn spelling(name: &str) -> String {
    const INVISIBLE: [char; 4] = ['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];
    let visible = name.nfkc().filter(|c| !c.is_whitespace() && !c.is_control() && !INVISIBLE.contains(c));
    let name = String::from_iter(visible.flat_map(char::to_uppercase).flat_map(char::to_lowercase));
    name.parse::<f64>().ok().filter(|number| !Origin::is_long(*number)).map_or(name, |number| number.to_string())
}

/// The columns to take from a table, by their headings.
#[derive(Clone, Copy)]
pub enum Pick<'a> {
    AllBut(&'a [String]),
    Only(&'a [String]),
    /// The same, but all of a table that has no headings.
    Like(&'a [String]),
}

impl Pick<'_> {
    pub const ALL: Self = Self::AllBut(&[]);

    /// Whether a row is surely the header, even if some of its cells are numbers.
    pub fn recognises<'c>(self, cells: impl Iterator<Item = &'c str>) -> bool {
        let cells = HashSet::<String>::from_iter(cells.map(spelling));
        let is_there = |name: &String| cells.contains(&spelling(name));
        match self {
            Self::AllBut(names) => names.iter().any(is_there),
            Self::Only(names) | Self::Like(names) => !names.is_empty() && names.iter().all(is_there),
        }
    }

    /// Their places among the `headings`. With no headings there are none, which stands for all columns.
    pub fn places(self, headings: &[String]) -> std::result::Result<Vec<usize>, String> {
        let mut places = BTreeMap::<_, Vec<usize>>::new();
        (0..headings.len()).for_each(|at| places.entry(spelling(&headings[at])).or_default().push(at));
        let find = |name: &String| {
            let alike = places.get(&spelling(name)).cloned().unwrap_or_default();
            let equal = Vec::from_iter(alike.iter().copied().filter(|at| headings[*at] == *name));
            if equal.is_empty() { alike } else { equal }
        };
        let names = match self {
            Self::AllBut(names) => {
                let left_out = Vec::from_iter(names.iter().flat_map(find));
                return Ok((0..headings.len()).filter(|at| !left_out.contains(at)).collect());
            }
            Self::Like(names) if headings.is_empty() || names == headings => return Ok((0..headings.len()).collect()),
            Self::Only(_) if headings.is_empty() => return Err("its columns have no headings to choose them by".into()),
            Self::Only(names) | Self::Like(names) => names,
        };
        let place = |name: &String| match find(name)[..] {
            [place] => Ok(place),
            [_, ..] => Err(format!("there are two columns {name:?}; rename one")),
            [] if matches!(self, Self::Like(_)) => Err(format!(
                "it lacks the column {name:?} that the network takes; columns are matched by their headings"
            )),
            [] => Err(format!("there is no column {name:?}; {}", suggest(name, headings))),
        };
        names.iter().map(place).collect()
    }
}
