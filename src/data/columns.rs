//! Takes a table's headings and the wanted ones, and gives the places of the matching columns.

use std::collections::{BTreeMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use crate::error::suggest;
use crate::model::Origin;

/// Whether a table has one of the `wanted` headings in another place.
pub fn is_moved(headings: &[String], wanted: &[String]) -> bool {
    let known = HashSet::<String>::from_iter(wanted.iter().map(|name| spelling(name)));
    let pairs = headings.iter().zip(wanted).map(|(heading, name)| (spelling(heading), spelling(name)));
    pairs.into_iter().any(|(heading, name)| heading != name && known.contains(&heading))
}

/// A name without its letter case, spacing and Unicode form. Headings with the same spelling mean the same, unless a
/// table has both.
pub fn spelling(name: &str) -> String {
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
