//! Lists with named columns, from text, from NPY records or from a matrix.

use std::path::Path;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::binary::{self, Records};
use super::{decode, table};
use crate::error::{Error, Result};
use crate::model::{Array, Origin};

pub type Names<'a> = &'a [&'static str];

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
    /// What to do about a file with no header.
    pub help: &'a str,
}

#[derive(Default)]
pub struct Columns {
    pub names: Vec<&'static str>,
    /// As the file has them.
    pub headings: Vec<String>,
    pub numbers: Vec<Vec<f64>>,
    /// Those of a column of names, whose numbers are then their places here.
    pub labels: Option<IndexSet<String>>,
    pub origin: Origin,
}

impl Columns {
    /// Reads a file that names its columns.
    pub fn read(path: &Path, bytes: &[u8], wanted: Wanted) -> Result<Self> {
        let fault = |message| Error::data(path.display(), message);
        let Some(records) = Records::new(bytes) else {
            return match (binary::read_array(path, bytes)?, wanted.headings) {
                (None, _) => table::read_columns(path, &decode(bytes), wanted),
                (Some(array), Some(headings)) if array.shape.len() == 2 && array.shape[1] == headings.len() => {
                    let (columns, places) = wanted.choose(headings).map_err(fault)?;
                    Ok(Self {
                        numbers: places.into_iter().map(|place| column(&array, place)).collect(),
                        origin: array.origin,
                        ..columns
                    })
                }
                (Some(array), _) => Err(fault(format!(
                    "its columns have no names, and its shape is {:?}; {}",
                    array.shape, wanted.help
                ))),
            };
        };
        let own = Vec::from_iter(records.fields.iter().map(|field| field.name.clone()));
        let (columns, places) =
            wanted.choose(wanted.headings.filter(|given| given.len() == own.len()).unwrap_or(&own)).map_err(fault)?;
        let numbers = places.par_iter().map(|place| Ok(records.column(*place)?.into_floats()));
        let numbers = numbers.collect::<std::result::Result<_, String>>().map_err(fault)?;
        Ok(Self { numbers, origin: Origin { file: Some(path.into()), ..Origin::default() }, ..columns })
    }

    /// The same, or a matrix whose columns come in the order of the names, as `layout` tells the user.
    pub fn read_in_order(
        path: &Path,
        bytes: &[u8],
        (required, optional): (Names, Names),
        layout: &str,
    ) -> Result<Self> {
        let names = [required, optional].concat();
        match if Records::new(bytes).is_some() { None } else { binary::read_array(path, bytes)? } {
            None => Self::read(
                path,
                bytes,
                Wanted { required, optional, help: "start the file with such a line", ..Wanted::default() },
            ),
            Some(array) if matches!(array.shape[..], [_, width] if (required.len()..=names.len()).contains(&width)) => {
                Ok(Self::from_array(array, &names))
            }
            Some(array) => Err(Error::data(path.display(), format!("the shape is {:?}; give {layout}", array.shape))),
        }
    }

    /// The columns of a matrix, which has no header, in the order of `names`.
    pub fn from_array(array: Array, names: Names) -> Self {
        let numbers = (0..array.shape[1]).into_par_iter().map(|place| column(&array, place)).collect();
        Self { names: names[..array.shape[1]].into(), numbers, origin: array.origin, ..Self::default() }
    }

    pub fn heading(&self, name: &str) -> &str {
        self.names.iter().zip(&self.headings).find(|(known, _)| **known == name).map_or("", |(_, heading)| heading)
    }

    pub fn take(&mut self, name: &str) -> Option<Vec<f64>> {
        self.names.iter().position(|known| *known == name).map(|index| std::mem::take(&mut self.numbers[index]))
    }

    /// A column that is missing has no rows.
    pub fn take_whole(&mut self, name: &str) -> Result<Vec<u32>> {
        let numbers = self.take(name).unwrap_or_default();
        let Some(row) = numbers.iter().position(|x| f64::from(*x as u32) != *x) else {
            return Ok(numbers.iter().map(|x| *x as u32).collect());
        };
        let message = format!("the {name} is {}; it must be a whole number, counted from 0", numbers[row]);
        Err(Error::data(self.origin.row(name, row), message))
    }
}

fn column(array: &Array, place: usize) -> Vec<f64> {
    (0..array.shape[0]).map(|row| array.get(row * array.shape[1] + place)).collect()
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
        self.required.iter().all(|name| !self.places(headings, name).is_empty())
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
        let is_stranger =
            |at: &usize| !places.contains(at) && all[*at] != "-" && !(*at == 0 && table::is_index(all[0]));
        match (0..all.len()).find(is_stranger).filter(|_| !absent.is_empty()) {
            Some(at) => Err(format!(
                "is the column {:?} the `{}`? If so, call it that; if not, remove it",
                all[at],
                absent.join("` or `")
            )),
            None => Ok((columns, places)),
        }
    }
}
