//! Takes a file of text, of NPY records or of a matrix, and gives the wanted columns.

use std::path::Path;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::binary::{self, Records};
use super::columns::{Columns, Wanted};
use super::table;
use super::text::decode;
use crate::error::{Error, Result};
use crate::model::{Array, Numbers};

/// Reads a file that names its columns.
pub fn read(path: &Path, bytes: &[u8], wanted: Wanted) -> Result<Columns> {
    if let Some(records) = Records::new(bytes) {
        return from_records(path, &records, wanted);
    }
    let Some(array) = binary::read_array(path, bytes)? else {
        return table::read_columns(path, &decode(bytes), wanted);
    };
    let (fault, alone) = (|message| Error::data(path.display(), message), wanted.alone.map(|name| [name.into()]));
    let width = match array.shape[..] {
        [_] => 1,
        [_, width] => width,
        _ => 0,
    };
    let given = wanted.headings.or(alone.as_ref().map(|alone| &alone[..]));
    let headings = given.filter(|headings| headings.len() == width).ok_or_else(|| {
        fault(format!("its columns have no names, and its shape is {:?}; {}", array.shape, wanted.help))
    })?;
    let (columns, places) = wanted.choose(headings).map_err(fault)?;
    let headings = if wanted.headings.is_some() { columns.headings } else { Vec::new() };
    Ok(Columns { headings, ..Columns::from_places(array, &columns.names, &places) })
}

fn from_records(path: &Path, records: &Records, wanted: Wanted) -> Result<Columns> {
    let fault = |message| Error::data(path.display(), message);
    let own = Vec::from_iter(records.fields.iter().map(|field| field.name.clone()));
    if let Some(given) = wanted.headings.filter(|given| given.len() != own.len()) {
        return Err(fault(format!("`columns` names {}, but it has `{}`", given.len(), own.join("`, `"))));
    }
    let (mut columns, places) = wanted.choose(wanted.headings.unwrap_or(&own)).map_err(fault)?;
    let read = |(name, place): (&&str, &usize)| {
        let field = records.as_file(*place).map_err(fault)?;
        let may_be_names = wanted.named.is_some_and(|(named, _)| named == *name);
        Ok(match if may_be_names { binary::read_names(path, &field)? } else { None } {
            Some(labels) => (Array::clone(&labels.numbers), Some(IndexSet::from_iter(labels.names))),
            None => (binary::read_npy(&field).map_err(fault)?, None),
        })
    };
    let fields: Vec<Result<_>> = columns.names.par_iter().zip(&places).map(read).collect();
    for (at, field) in fields.into_iter().enumerate() {
        let (mut array, labels) = field?;
        columns.singles.extend(matches!(array.numbers, Numbers::Singles(_)).then_some(at));
        columns.origin.long_numbers.extend(array.origin.long_numbers.pop_first().map(|(_, text)| (at, text)));
        columns.labels = columns.labels.or(labels);
        columns.numbers.push(array.into_floats());
    }
    columns.origin.file = Some(path.into());
    Ok(columns)
}

/// The same, or a matrix whose columns come in the order of the names, as `layout` tells the user.
pub fn read_in_order(path: &Path, bytes: &[u8], wanted: Wanted, layout: &str) -> Result<Columns> {
    let (required, names) = (wanted.required, [wanted.required, wanted.optional].concat());
    match if Records::new(bytes).is_some() { None } else { binary::read_array(path, bytes)? } {
        None => read(path, bytes, Wanted { help: "start the file with such a line", ..wanted }),
        Some(array) if matches!(array.shape[..], [_, width] if (required.len()..=names.len()).contains(&width)) => {
            Ok(Columns::from_array(array, &names))
        }
        Some(array) => Err(Error::data(path.display(), format!("the shape is {:?}; give {layout}", array.shape))),
    }
}
