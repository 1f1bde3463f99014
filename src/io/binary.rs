//! Reads NPY and IDX arrays.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;
use npyz::{DType, Field, NpyFile, NpyHeader, Order, TypeChar};

use rayon::prelude::*;

use super::npy::npy_header;
use crate::data::{Labels, Pick};
use crate::error::Error;
use crate::model::{Array, Numbers, Origin};

type Parsed = Result<Array, String>;

pub fn is_array(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x93NUMPY") || bytes.starts_with(&[0, 0])
}

/// `None` if the bytes are in neither format.
pub fn read_array(path: &Path, bytes: &[u8]) -> crate::Result<Option<Array>> {
    let parsed = match bytes {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => read_npy(bytes),
        [0, 0, kind, axes, rest @ ..] => read_idx(*kind, usize::from(*axes), rest),
        _ => return Ok(None),
    };
    let mut array = parsed.map_err(|message| Error::data(path.display(), message))?;
    array.origin.file = Some(path.into());
    Ok(Some(array))
}

/// The numbers in an array of this shape, unless that overflows.
pub fn count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, length| count.checked_mul(*length))
}

fn check_length(shape: &[usize], item_bytes: usize, held: usize) -> Result<(), String> {
    if count(shape).and_then(|count| count.checked_mul(item_bytes)) == Some(held) {
        return Ok(());
    }
    Err(format!(
        "the header gives the shape {shape:?}, which does not match the {held} bytes of data; get the file again"
    ))
}

fn read_idx(kind: u8, axes: usize, rest: &[u8]) -> Parsed {
    const UNSIGNED_BYTES: u8 = 0x08;
    if kind != UNSIGNED_BYTES {
        return Err(format!("the IDX type is {kind:#04x}, not unsigned bytes; save the array as NPY"));
    }
    let (header, data) = rest.split_at_checked(4 * axes).ok_or("the IDX header is cut short; get the file again")?;
    let shape: Vec<usize> = header.as_chunks().0.iter().map(|length| u32::from_be_bytes(*length) as usize).collect();
    check_length(&shape, 1, data.len())?;
    Ok(Array::from_bytes(&shape, data.to_vec()))
}

pub fn read_npy(bytes: &[u8]) -> Parsed {
    let mut data = bytes;
    decode_npy(take_header(&mut data)?, data)
}

/// `npyz` allocates whatever length a header claims, and its time grows exponentially with the depth of the brackets.
pub fn take_header(data: &mut &[u8]) -> Result<NpyHeader, String> {
    const DEEPEST: i32 = 6;
    let text = match **data {
        [_, _, _, _, _, _, 1, _, a, b, ref rest @ ..] => rest.get(..u16::from_le_bytes([a, b]).into()),
        [_, _, _, _, _, _, _, _, a, b, c, d, ref rest @ ..] => rest.get(..u32::from_le_bytes([a, b, c, d]) as usize),
        _ => None,
    };
    let (mut text, mut quote, mut depth) =
        (text.ok_or("the NPY header is cut short; get the file again")?.iter(), None, 0);
    while let Some(&byte) = text.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = text.next(),
            (Some(opening), _) if byte == opening => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') if depth == DEEPEST => return Err("the NPY header is nested too deeply".into()),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') => depth -= 1,
            _ => {}
        }
    }
    NpyHeader::from_reader(data).map_err(unreadable)
}

/// The header and the words of an NPY file that a run wrote.
pub fn split_recording<'a>(path: &Path, mut bytes: &'a [u8]) -> crate::Result<(NpyHeader, &'a [u8])> {
    let fault = |message| Error::data(path.display(), message);
    let header = take_header(&mut bytes).map_err(fault)?;
    check_length(&lengths(&header), 4, bytes.len()).map_err(fault)?;
    Ok((header, bytes))
}

pub fn lengths(header: &NpyHeader) -> Vec<usize> {
    header.shape().iter().map(|length| *length as usize).collect()
}

/// An NPY array of records.
pub struct Records<'a> {
    pub fields: Vec<Field>,
    shape: Vec<usize>,
    data: &'a [u8],
}

impl<'a> Records<'a> {
    /// `None` if the bytes are no such array.
    pub fn new(mut data: &'a [u8]) -> Option<Self> {
        let header = take_header(&mut data).ok()?;
        let DType::Record(fields) = header.dtype() else { return None };
        Some(Self { fields, shape: lengths(&header), data })
    }

    pub fn column(&self, index: usize) -> Parsed {
        read_npy(&self.as_file(index)?)
    }

    /// As an NPY file of its own.
    pub fn field(&self, heading: &str) -> Result<Vec<u8>, String> {
        self.as_file(Pick::Only(&[heading.into()]).places(&self.headings())?[0])
    }

    fn headings(&self) -> Vec<String> {
        self.fields.iter().map(|field| field.name.clone()).collect()
    }

    pub fn as_file(&self, index: usize) -> Result<Vec<u8>, String> {
        let end_of = |fields: &[Field]| DType::Record(fields.to_vec()).num_bytes().ok_or("a field has no fixed size");
        let (size, dtype) = (end_of(&self.fields)?, &self.fields[index].dtype);
        let part = end_of(&self.fields[..index])?..end_of(&self.fields[..=index])?;
        check_length(&self.shape, size, self.data.len())?;
        let mut file = npy_header(dtype, &self.shape);
        self.data.chunks_exact(size.max(1)).for_each(|record| file.extend_from_slice(&record[part.clone()]));
        Ok(file)
    }

    /// As a matrix, with the fields' names as its headings.
    pub fn matrix(&self, pick: Pick) -> Parsed {
        let all = self.headings();
        let places = pick.places(&all)?;
        let columns =
            places.par_iter().map(|place| self.column(*place).map_err(|cause| format!("`{}`: {cause}", all[*place])));
        let columns: Vec<Array> = columns.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
        let rows = columns.first().map_or(0, Array::len);
        if columns.iter().any(|column| column.shape != [rows]) {
            return Err("each field must be a list of single numbers".into());
        }
        let cells = (0..rows).flat_map(|row| columns.iter().map(move |column| column.get(row)));
        let headings = places.iter().map(|place| all[*place].clone()).collect();
        let mut matrix = match columns.iter().all(|column| matches!(column.numbers, Numbers::Bytes(_))) {
            true => Array::from_bytes(&[rows, columns.len()], cells.map(|x| x as u8).collect()),
            false => Array::new(&[rows, columns.len()], cells.collect()),
        };
        matrix.origin.is_reordered = !places.is_sorted();
        Ok(Array { headings, ..matrix })
    }
}

/// `None` unless the bytes are an NPY array of text.
pub fn read_names(path: &Path, mut data: &[u8]) -> crate::Result<Option<Labels>> {
    let Ok(header) = take_header(&mut data) else { return Ok(None) };
    let DType::Plain(kind) = header.dtype() else { return Ok(None) };
    if kind.type_char() != TypeChar::UnicodeStr {
        return Ok(None);
    }
    let shape = lengths(&header);
    let texts = check_length(&shape, kind.num_bytes().unwrap_or(0).max(1), data.len())
        .and_then(|()| NpyFile::with_header(header, data).into_vec::<String>().map_err(unreadable));
    let mut names = IndexSet::new();
    let texts = texts.map_err(|message| Error::data(path.display(), message))?;
    if let Some(at) = texts.iter().position(|name| matches!(name.trim(), "" | "nan" | "<NA>")) {
        return Err(Error::data(path.display(), format!("entry {at} is missing; give it a name")));
    }
    let mut numbers = Array::new(&shape, texts.into_iter().map(|name| names.insert_full(name).0 as f64).collect());
    numbers.origin.file = Some(path.into());
    Ok(Some(Labels { numbers: numbers.into(), names: Vec::from_iter(names) }))
}

fn unreadable(cause: std::io::Error) -> String {
    format!("cannot read the NPY file: {cause}")
}

fn decode_npy(header: NpyHeader, data: &[u8]) -> Parsed {
    let unsupported =
        format!("the type {} is not a plain number; convert it with astype(float)", header.dtype().descr());
    let DType::Plain(kind) = header.dtype() else { return Err(unsupported) };
    let shape = lengths(&header);
    let item_bytes = kind.num_bytes().ok_or(&unsupported)?;
    check_length(&shape, item_bytes, data.len())?;
    let (order, file) = (header.order(), NpyFile::with_header(header.clone(), data));
    macro_rules! floats {
        ($type:ty) => {
            floats!($type, |x| x as f64)
        };
        ($type:ty, $convert:expr) => {
            file.into_vec::<$type>().map_err(unreadable)?.into_iter().map($convert).collect()
        };
    }
    let numbers: Vec<f64> = match (kind.type_char(), item_bytes) {
        (TypeChar::Uint, 1) => return Ok(Array::from_bytes(&shape, in_row_order(data.to_vec(), &shape, order))),
        (TypeChar::Float, 2) => floats!(npyz::half::f16, f64::from),
        (TypeChar::Float, 4) => {
            return Ok(Array::of(
                &shape,
                Numbers::Singles(in_row_order(file.into_vec().map_err(unreadable)?, &shape, order)),
            ));
        }
        (TypeChar::Float, 8) => floats!(f64, f64::from),
        (TypeChar::Bool, 1) => {
            let truths = data.iter().map(|byte| *byte != 0).collect();
            return Ok(Array::of(&shape, Numbers::Truths(in_row_order(truths, &shape, order))));
        }
        (TypeChar::Int, 1) => floats!(i8),
        (TypeChar::Int, 2) => floats!(i16),
        (TypeChar::Int, 4) => floats!(i32),
        (TypeChar::Int, 8) => floats!(i64),
        (TypeChar::Uint, 2) => floats!(u16),
        (TypeChar::Uint, 4) => floats!(u32),
        (TypeChar::Uint, 8) => floats!(u64),
        _ => return Err(unsupported),
    };
    let numbers = in_row_order(numbers, &shape, order);
    let is_whole = matches!(kind.type_char(), TypeChar::Int | TypeChar::Uint);
    Ok(match is_whole && numbers.iter().all(|x| (0.0..=255.0).contains(x)) {
        true => Array::from_bytes(&shape, numbers.into_iter().map(|x| x as u8).collect()),
        false if is_whole && numbers.iter().copied().any(Origin::is_long) => {
            let mut array = Array::new(&shape, numbers);
            array.origin.long_numbers = long_numbers(header, data, kind.type_char() == TypeChar::Int)?;
            array
        }
        false => Array::new(&shape, numbers),
    })
}

/// The first in each column of an array of 64-bit integers.
fn long_numbers(header: NpyHeader, data: &[u8], is_signed: bool) -> Result<BTreeMap<usize, String>, String> {
    let (shape, order, file) = (lengths(&header), header.order(), NpyFile::with_header(header, data));
    let integers = match is_signed {
        true => Vec::from_iter(file.into_vec::<i64>().map_err(unreadable)?.into_iter().map(i128::from)),
        false => Vec::from_iter(file.into_vec::<u64>().map_err(unreadable)?.into_iter().map(i128::from)),
    };
    let (columns, mut first) = (shape.iter().skip(1).product::<usize>(), BTreeMap::new());
    for (at, integer) in in_row_order(integers, &shape, order).into_iter().enumerate() {
        if Origin::is_long(integer as f64) {
            first.entry(at % columns).or_insert_with(|| integer.to_string());
        }
    }
    Ok(first)
}

fn in_row_order<T: Copy>(numbers: Vec<T>, shape: &[usize], order: Order) -> Vec<T> {
    if order == Order::C {
        return numbers;
    }
    let stored_at = |index| {
        shape.iter().rev().fold((index, 0), |(rest, at), length| (rest / length, at * length + rest % length)).1
    };
    (0..numbers.len()).map(|index| numbers[stored_at(index)]).collect()
}
