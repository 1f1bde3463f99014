//! Reads NPZ archives: one array, named columns, or a sparse matrix of SciPy's.

use std::io::{Cursor, Read};
use std::path::Path;

use npyz::{DType, Field};
use zip::ZipArchive;

use super::binary::{read_npy, take_header};
use super::npy::npy_header;
use crate::error::{Error, Result, gigabytes};
use crate::model::{Array, EdgeList, Numbers, Origin};

type Members = Vec<(String, Vec<u8>)>;

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The arrays whose names pass, unless they take more than `largest` bytes.
fn members(bytes: &[u8], is_wanted: impl Fn(&str) -> bool, mut largest: u64) -> std::result::Result<Members, String> {
    let damaged = |cause: &dyn std::fmt::Display| format!("cannot unpack it ({cause}); get the file again");
    let (mut archive, mut members) =
        (ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?, Vec::new());
    for index in 0..archive.len() {
        let file = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        if file.name_raw().ends_with(b"data.pkl") {
            return Err("this is a PyTorch file; open it with `torch.load`, and give its tensors to the model".into());
        }
        let name = String::from_utf8_lossy(file.name_raw()).strip_suffix(".npy").map(String::from);
        let name = name.ok_or("this is a workbook or a ZIP archive, and no NPZ; save the table as CSV")?;
        if is_wanted(&name) {
            let (size, mut contents) = (file.size(), Vec::new());
            largest = largest
                .checked_sub(size)
                .ok_or_else(|| format!("`{name}` holds {}, too much for the free memory", gigabytes(size as f64)))?;
            file.take(size).read_to_end(&mut contents).map_err(|cause| damaged(&cause))?;
            members.push((name, contents));
        }
    }
    Ok(members)
}

/// An NPY file of the `member` or of the only array, or else, if `is_table`, of records whose fields are all the arrays.
/// A sparse matrix stays as it is.
pub fn unpack(
    bytes: &[u8],
    member: Option<&str>,
    is_table: bool,
    largest: u64,
) -> std::result::Result<Vec<u8>, String> {
    let mut arrays = members(bytes, |name| member.is_none_or(|member| member == name), largest)?;
    if is_sparse(&arrays) {
        return Ok(bytes.into());
    } else if arrays.len() == 1 {
        return Ok(arrays.remove(0).1);
    }
    is_table.then(|| records(&arrays)).flatten().ok_or_else(|| {
        let archive = ZipArchive::new(Cursor::new(bytes));
        let names =
            archive.iter().flat_map(|archive| archive.file_names()).flatten().map(|name| name.replace(".npy", ""));
        format!("it holds `{}`; choose one by ending the path in `.npz#NAME`", Vec::from_iter(names).join("`, `"))
    })
}

fn is_sparse(arrays: &Members) -> bool {
    ["format", "shape", "data"].iter().all(|part| arrays.iter().any(|(name, _)| name == part))
}

/// `None` unless they are lists of one length.
fn records(arrays: &Members) -> Option<Vec<u8>> {
    let (mut fields, mut columns, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for (name, bytes) in arrays {
        let mut data = &bytes[..];
        let header = take_header(&mut data).ok()?;
        let (&[length], DType::Plain(kind)) = (header.shape(), header.dtype()) else { return None };
        let size =
            kind.num_bytes().filter(|size| *size > 0 && size.checked_mul(length as usize) == Some(data.len()))?;
        fields.push(Field { name: name.chars().filter(char::is_ascii).take(100).collect(), dtype: header.dtype() });
        columns.push(data.chunks(size));
        lengths.push(length as usize);
    }
    lengths.dedup();
    let (&[length], ..=100) = (&lengths[..], fields.len()) else { return None };
    let mut file = npy_header(&DType::Record(fields), &[length]);
    (0..length).for_each(|_| columns.iter_mut().flat_map(Iterator::next).for_each(|cell| file.extend_from_slice(cell)));
    Some(file)
}

/// The entries of a sparse matrix, by row and column. [`unpack`] has checked its size.
pub fn sparse_edges(path: &Path, bytes: &[u8]) -> Result<Option<EdgeList>> {
    let read = || {
        let arrays = members(bytes, |_| true, u64::MAX)?;
        let raw = |part: &str| {
            arrays
                .iter()
                .find(|(name, _)| name == part)
                .map(|(_, bytes)| &bytes[..])
                .ok_or(format!("it lacks `{part}`"))
        };
        let numbers = |part: &str| Ok::<_, String>(read_npy(raw(part)?)?.into_floats());
        let whole = |part: &str| {
            Ok::<_, String>(Vec::from_iter(
                numbers(part)?.into_iter().map(|x| if x < 0.0 { u32::MAX } else { x as u32 }),
            ))
        };
        let (format, data, shape) = (raw("format")?, read_npy(raw("data")?)?, whole("shape")?);
        let (is_mask, weights) = (matches!(data.numbers, Numbers::Truths(_)), data.into_floats());
        let expanded = || {
            let starts = whole("indptr")?;
            let fits = starts.is_sorted() && starts.last() == Some(&(weights.len() as u32));
            let major = (0..).zip(starts.windows(2)).flat_map(|(index, ends)| (ends[0]..ends[1]).map(move |_| index));
            fits.then(|| major.collect()).ok_or("its `indptr` does not fit its data".to_owned())
        };
        let [rows, columns]: [Vec<u32>; 2] = match &format[format.len().saturating_sub(3)..] {
            b"csr" => [expanded()?, whole("indices")?],
            b"csc" => [whole("indices")?, expanded()?],
            b"coo" => [whole("row")?, whole("col")?],
            _ => return Err("save the matrix as CSR, CSC or COO".to_owned()),
        };
        let edges = Vec::from_iter(rows.into_iter().zip(columns).map(<[u32; 2]>::from));
        match shape[..] {
            [tall, wide]
                if edges.len() == weights.len() && edges.iter().all(|[row, column]| *row < tall && *column < wide) =>
            {
                let origin = Origin { file: Some(path.into()), ..Origin::default() };
                // A mask says which synapses there are, and leaves their weights to the projection.
                let is_listed = |(edge, weight): ([u32; 2], &f64)| (!is_mask || *weight != 0.0).then_some(edge);
                Ok(EdgeList {
                    edges: edges.into_iter().zip(&weights).filter_map(is_listed).collect(),
                    weights: (!is_mask).then_some(weights),
                    delays: None,
                    matrix: Some([tall as usize, wide as usize]),
                    origin,
                })
            }
            _ => Err("its entries do not fit its shape".to_owned()),
        }
    };
    is_archive(bytes).then(read).transpose().map_err(|message: String| Error::data(path.display(), message))
}

pub fn dense(path: &Path, list: &EdgeList, largest: u64) -> Result<Array> {
    let [rows, columns] = list.matrix.unwrap_or_default();
    if rows as f64 * columns as f64 > largest as f64 {
        let message =
            format!("{rows} by {columns} is too large to fill in; give the matrix as `connect = {{ file = ... }}`");
        return Err(Error::data(path.display(), message));
    }
    let mut cells = vec![0.0; rows * columns];
    for (at, [row, column]) in list.edges.iter().enumerate() {
        let cell = &mut cells[*row as usize * columns + *column as usize];
        *cell = list.weights.as_ref().map_or(1.0, |weights| *cell + weights[at]);
    }
    Ok(Array { origin: list.origin.clone(), ..Array::new(&[rows, columns], cells) })
}
