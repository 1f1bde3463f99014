//! Lists with named columns: the columns that are wanted, and how headings are matched with them.

use indexmap::IndexSet;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::model::{Array, Numbers, Origin};

pub type Names<'a> = &'a [&'static str];

/// Columns that part the rows into samples, or multiply them. To ignore one would change what the rows mean.
const NEVER_IGNORED: [&str; 4] = ["sample", "trial", "episode", "count"];

/// The columns to look for.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub required: Names<'a>,
    pub optional: Names<'a>,
    /// The column that another heading stands for.
    pub alias: Option<fn(&str) -> Option<&'static str>>,
    /// What the user says the headings are.
    pub headings: Option<&'a [String]>,
    /// A column that may hold names in place of numbers, and whether it must.
    pub named: Option<(&'static str, bool)>,
    /// What the only column of a file is, if that is enough.
    pub alone: Option<&'static str>,
    /// What to do about a file with no header.
    pub help: &'a str,
    /// Whether the file's meaning is settled, since a saved run began with it.
    pub is_unquestioned: bool,
}

#[derive(Default)]
pub struct Columns {
    pub names: Vec<&'static str>,
    /// As the file has them.
    pub headings: Vec<String>,
    pub numbers: Vec<Vec<f64>>,
    /// The places of those that the file holds as `f32`.
    pub singles: Vec<usize>,
    /// Those of a column of names, whose numbers are then their places here.
    pub labels: Option<IndexSet<String>>,
    pub origin: Origin,
}

impl Columns {
    /// The columns of a matrix, which has no header, in the order of `names`.
    pub fn from_array(array: Array, names: Names) -> Self {
        let width = array.shape[1];
        Self::from_places(array, &names[..width], &Vec::from_iter(0..width))
    }

    /// Some columns of a matrix, each under its name.
    pub fn from_places(array: Array, names: Names, places: &[usize]) -> Self {
        let (rows, width) = array.rows_and_columns();
        let column = |place: &usize| (0..rows).map(|row| array.get(row * width + place)).collect();
        let numbers = places.par_iter().map(column).collect();
        let singles = (0..places.len()).filter(|_| matches!(array.numbers, Numbers::Singles(_))).collect();
        let long = |(at, place)| Some((at, array.origin.long_numbers.get(place)?.clone()));
        let long_numbers = places.iter().enumerate().filter_map(long).collect();
        let origin = Origin { long_numbers, ..array.origin };
        Self { names: names.into(), numbers, singles, origin, ..Self::default() }
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| *known == name)
    }

    /// Whether a column has been rounded to `f32`, even if it was widened or printed in full since.
    pub fn is_single_precision(&self, name: &str) -> bool {
        let Some(place) = self.place(name) else { return false };
        let all = |test: fn(f64) -> bool| self.numbers[place].iter().all(|x| test(*x));
        if self.singles.contains(&place) {
            return !all(|x| x.fract() == 0.0 && x.abs() <= f64::from(1 << f32::MANTISSA_DIGITS));
        }
        // Halves, quarters and eighths fit `f32` without having been rounded to it.
        all(|x| f64::from(x as f32) == x) && !all(|x| (8.0 * x).fract() == 0.0)
    }

    pub fn heading(&self, name: &str) -> &str {
        self.names.iter().zip(&self.headings).find(|(known, _)| **known == name).map_or("", |(_, heading)| heading)
    }

    pub fn take(&mut self, name: &str) -> Option<Vec<f64>> {
        self.place(name).map(|place| std::mem::take(&mut self.numbers[place]))
    }

    /// A column that is missing has no rows.
    pub fn take_whole(&mut self, name: &str) -> Result<Vec<u32>> {
        let numbers = self.take(name).unwrap_or_default();
        let Some(row) = numbers.iter().position(|x| f64::from(*x as u32) != *x) else {
            return Ok(numbers.iter().map(|x| *x as u32).collect());
        };
        let quoted = self.origin.quote(self.place(name).unwrap_or(0), numbers[row]);
        let message = match numbers[row] > u32::MAX.into() {
            true => format!("the {name} is {quoted}, which is too large; replace such ids by numbers counted from 0"),
            false => format!("the {name} is {quoted}; it must be a whole number, counted from 0"),
        };
        Err(Error::data(self.origin.row(name, row), message))
    }
}

impl Wanted<'_> {
    /// The places of the headings that stand for a name. One that is the name itself goes before those that are like it.
    fn places(&self, headings: &[impl AsRef<str>], name: &str) -> Vec<usize> {
        let matching =
            |test: &dyn Fn(&str) -> bool| Vec::from_iter((0..headings.len()).filter(|&at| test(headings[at].as_ref())));
        let exact = matching(&|heading| heading.eq_ignore_ascii_case(name));
        if exact.is_empty() {
            matching(&|heading| self.alias.and_then(|alias| alias(heading)) == Some(name))
        } else {
            exact
        }
    }

    pub fn are_among(&self, headings: &[impl AsRef<str>]) -> bool {
        let is_there = |name: &&str| !self.places(headings, name).is_empty();
        self.required.iter().all(is_there) || headings.len() == 1 && self.alone.iter().any(is_there)
    }

    /// The columns that are among the headings, still empty, and their places.
    pub fn choose(&self, headings: &[impl AsRef<str>]) -> std::result::Result<(Columns, Vec<usize>), String> {
        let all = Vec::from_iter(headings.iter().map(AsRef::as_ref));
        if !self.are_among(&all) {
            return Err(format!(
                "it needs the columns `{}`, but has `{}`",
                self.required.join("`, `"),
                all.join("`, `")
            ));
        }
        let (mut columns, mut places, mut absent) = (Columns::default(), Vec::new(), Vec::new());
        for &name in self.required.iter().chain(self.optional) {
            match self.places(&all, name)[..] {
                [] => absent.push(name),
                [place] => {
                    columns.names.push(name);
                    columns.headings.push(all[place].into());
                    places.push(place);
                }
                [_, second, ..] => return Err(format!("there are two columns {:?}; remove one", all[second])),
            }
        }
        // It might be an absent column under another name, and ignoring it would change the result.
        let is_stranger = |at: &usize| !places.contains(at) && all[*at] != "-" && !(*at == 0 && is_index(all[0]));
        let matters = |at: &usize| !self.is_unquestioned && NEVER_IGNORED.contains(&&*all[*at].to_lowercase());
        match (0..all.len()).filter(is_stranger).find(|at| !absent.is_empty() || matters(at)) {
            Some(at) if absent.is_empty() => Err(format!(
                "the column {:?} would be ignored, though it tells what the rows mean; split the file by it, or remove it",
                all[at]
            )),
            Some(at) => Err(format!(
                "is the column {:?} the `{}`? If so, call it that; if not, remove it",
                all[at],
                absent.join("` or `")
            )),
            None => Ok((columns, places)),
        }
    }
}

/// The heading that pandas and R give to their column of row numbers.
pub fn is_index(heading: &str) -> bool {
    heading.is_empty() || heading == "Unnamed: 0" || heading.eq_ignore_ascii_case("index")
}
