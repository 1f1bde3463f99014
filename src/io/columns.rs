//! Lists with named columns, from text, from NPY records or from a matrix.

use std::path::Path;

use rayon::prelude::*;

use super::binary::{self, Records};
use super::{decode, table};
use crate::error::{Error, Result};
use crate::model::{Array, Origin};

pub type Names<'a> = &'a [&'static str];

pub struct Columns {
    pub names: Vec<&'static str>,
    pub numbers: Vec<Vec<f64>>,
    pub origin: Origin,
}

impl Columns {
    /// Reads a file that names its columns.
    pub fn read(path: &Path, bytes: &[u8], required: Names, optional: Names) -> Result<Self> {
        let fault = |message| Error::data(path.display(), message);
        let Some(records) = Records::new(bytes) else {
            if binary::read_array(path, bytes)?.is_some() {
                let names = required.join("` and `");
                return Err(fault(format!("its columns have no names; save records with the fields `{names}`")));
            }
            return table::read_columns(path, &decode(bytes), required, optional);
        };
        let headings = Vec::from_iter(records.fields.iter().map(|field| &*field.name));
        let (names, places) = choose(&headings, required, optional).map_err(fault)?;
        let columns = places.par_iter().map(|place| Ok(records.column(*place)?.into_floats()));
        let numbers = columns.collect::<std::result::Result<_, String>>().map_err(fault)?;
        Ok(Self { names, numbers, origin: Origin { file: Some(path.into()), ..Origin::default() } })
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
            None => Self::read(path, bytes, required, optional),
            Some(array) if matches!(array.shape[..], [_, width] if (required.len()..=names.len()).contains(&width)) => {
                Ok(Self::from_array(&array, &names))
            }
            Some(array) => Err(Error::data(path.display(), format!("the shape is {:?}; give {layout}", array.shape))),
        }
    }

    /// The columns of a matrix, which has no header, in the order of `names`.
    pub fn from_array(array: &Array, names: Names) -> Self {
        let (rows, columns) = (array.shape[0], array.shape[1]);
        let column = |column| (0..rows).map(|row| array.get(row * columns + column)).collect();
        Self {
            names: names[..columns].into(),
            numbers: (0..columns).map(column).collect(),
            origin: array.origin.clone(),
        }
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

/// The names that are among the headings, and their places.
pub fn choose(
    headings: &[&str],
    required: Names,
    optional: Names,
) -> std::result::Result<(Vec<&'static str>, Vec<usize>), String> {
    let place = |name: &str| headings.iter().position(|heading| heading.eq_ignore_ascii_case(name));
    if required.iter().any(|name| place(name).is_none()) {
        return Err(format!("it needs the columns `{}`, but has `{}`", required.join("`, `"), headings.join("`, `")));
    }
    let (names, places): (Vec<_>, Vec<_>) =
        required.iter().chain(optional).filter_map(|name| Some((*name, place(name)?))).unzip();
    let absent: Vec<&str> = optional.iter().copied().filter(|name| !names.contains(name)).collect();
    for (index, heading) in headings.iter().enumerate().filter(|(index, _)| !places.contains(index)) {
        if names.iter().any(|name| heading.eq_ignore_ascii_case(name)) {
            return Err(format!("there are two columns {heading:?}; remove one"));
        }
        // It might be an absent column under another name, and ignoring it would change the result.
        if !(absent.is_empty() || index == 0 && table::is_index(heading)) {
            let absent = absent.join("` or `");
            return Err(format!("is the column {heading:?} the `{absent}`? If so, call it that; if not, remove it"));
        }
    }
    Ok((names, places))
}
