//! Finds the header of a table of text, and reads what is below it: a matrix, a list with named columns, or classes.

use std::collections::HashMap;
use std::path::Path;

use super::columns::{Columns, Wanted, is_index};
use super::sheet::{Cells, MISSING, Row, Sheet};
use crate::data::{Labels, Pick};
use crate::error::{Error, Result};
use crate::model::{Array, Origin};

/// No header of named columns stands further down.
const TOP_ROWS: usize = 1000;
const NUMBERED_COLUMNS: &str =
    "this row could be data or the columns' numbers; remove it, or write it as decimals like 0.0";
const NUMBER_HELP: &str = "write it like 1234.5";

fn numbers_columns<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.enumerate().all(|(column, cell)| cell == column.to_string())
}

/// Whether a cell that is no plain number may still stand for one, as `<0.1`, `1 200` and `5%` do. So does `5 mV`, or
/// a word for a missing value, where it is the only cell.
fn resembles_number(cell: &str, is_alone: bool) -> bool {
    let is_digit = |c: char| c.is_numeric();
    let is_missing = ["-", "missing"].iter().chain(&MISSING).any(|word| cell.eq_ignore_ascii_case(word));
    let starts_as_number = cell.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with(is_digit);
    starts_as_number && (is_alone || !cell.contains(char::is_alphabetic)) || is_missing && is_alone
}

/// Where a matrix starts, and which of its columns are wanted.
struct Head {
    first: Row,
    /// The header if there is one, or else the first row.
    widest: Row,
    columns: Vec<usize>,
    /// Empty, or one for each of the `columns`.
    headings: Vec<String>,
    has_text_above: bool,
    /// A line above the first row that may be a row with faulty numbers.
    doubtful_line: Option<u64>,
}

impl Head {
    /// Rows of text above the numbers are titles and headings.
    fn find(sheet: &Sheet, pick: Pick) -> Result<Self> {
        let is_text = |row: &Row| {
            row.cells().all(|cell| sheet.parse(cell).is_none() && !MISSING.contains(&cell))
                || (is_index(row.cell(0)) && numbers_columns(row.cells().skip(1)))
        };
        let is_header = |row: &Row| pick.recognises(row.cells());
        let (mut rows, mut above) = (sheet.rows(), Vec::new());
        let first = loop {
            let row = rows.next().ok_or_else(|| match (pick, above.last()) {
                (Pick::Only(names), Some(_)) => {
                    let all = Vec::from_iter(
                        sheet.rows().take(1).flat_map(|row| Vec::from_iter(row.cells().map(String::from))),
                    );
                    Error::data(
                        sheet.path.display(),
                        Pick::Only(names).places(&all).err().unwrap_or("it has no rows".into()),
                    )
                }
                _ => Error::data(sheet.path.display(), "the file holds no numbers"),
            })?;
            if above.last().is_some_and(is_header) || !(is_text(&row) || is_header(&row)) {
                break row;
            }
            above.push(row);
        };
        let has_text_above = !above.is_empty();
        // Of several that could be, the later ones give units or the like. A last column may be empty.
        let is_whole = |row: &Row| row.len() == first.len() && (row.len() > 1 || has_text_above) && is_text(row);
        let comment = sheet.comment_above(Some(&first));
        let header = (above.iter().chain(&comment).find(|row| is_header(row)))
            .or_else(|| above.iter().chain(&comment).find(|row| is_whole(row)))
            .or_else(|| above.iter().find(|row| row.len() > first.len()));
        if let (Pick::Like(names), None) = (pick, header)
            && names.iter().all(|name| sheet.parse(name).is_some())
            && !numbers_columns(names.iter().map(String::as_str))
        {
            let message = "the network's headings are numbers, so this row could be other ones; give it the same";
            return Err(sheet.fault(&first, message));
        }
        let skipped = usize::from(first.len() > 1 && header.or(above.last()).is_some_and(|row| is_index(row.cell(0))));
        let widest = header.filter(|row| is_header(row) || is_whole(row)).unwrap_or(&first).clone();
        let cells = header.into_iter().flat_map(Row::cells).take(widest.len());
        let all = Vec::from_iter(cells.skip(skipped).map(String::from));
        let places = pick.places(&all).map_err(|message| sheet.fault(&widest, message))?;
        let headings = places.iter().map(|place| all[*place].clone()).collect();
        let columns = if all.is_empty() {
            (skipped..first.len()).collect()
        } else {
            places.iter().map(|place| place + skipped).collect()
        };
        let may_be_data = |row: &&Row| {
            row.len() == first.len()
                && !is_header(row)
                && row.cells().all(|cell| resembles_number(cell, row.len() == 1))
        };
        let doubtful_line = above.iter().find(may_be_data).map(|row| row.line);
        Ok(Self { first, widest, columns, headings, has_text_above, doubtful_line })
    }
}

/// `help` tells what to do about a cell of text.
pub fn read_matrix(path: &Path, text: &str, pick: Pick, help: Option<&str>) -> Result<Array> {
    let sheet = Sheet::new(path, text, false)?;
    let Head { first, widest, columns, headings, has_text_above, doubtful_line } = Head::find(&sheet, pick)?;
    let body = sheet.body(
        Some(&first),
        Cells { widest: &widest, columns: &columns, header: None, named: None, help: help.unwrap_or(NUMBER_HELP) },
    )?;
    let gap =
        body.gap.map(|line| (line, "this empty row could be missing values or a mere gap; fill it in or remove it"));
    let mut array = Array { headings, ..body.into_array(path, columns.len()) };
    array.origin.is_reordered = !columns.is_sorted();
    // A single column often starts with a 0, so there the other rows must look different.
    let is_decimal = |row: Row| row.cell(0).contains(['.', ',', 'e']);
    let may_be_header = !has_text_above
        && array.shape[0] > 1
        && numbers_columns(first.cells())
        && (first.len() > 1 || sheet.rows().skip(1).all(is_decimal));
    let header = (first.line, NUMBERED_COLUMNS);
    let faulty = doubtful_line
        .map(|line| (line, "this row could be headings or data; start it with `#`, or write its numbers like 1234.5"));
    array.origin.doubt = may_be_header.then_some(header).or(faulty).or(gap);
    Ok(array)
}

/// The `column` of a table, or its only one. Whether a list of names has a heading shows by the number of `samples`.
pub fn read_labels(path: &Path, text: &str, column: Option<&str>, samples: usize) -> Result<Labels> {
    let list = Sheet::new(path, text, true)?;
    let is_only_column = |name: &str| {
        list.rows().next().is_some_and(|top| top.len() == 1 && Pick::Only(&[name.into()]).recognises(top.cells()))
    };
    let sheet = if column.is_none_or(is_only_column) { list } else { Sheet::new(path, text, false)? };
    let mut rows = sheet.rows();
    let top = rows.next().unwrap_or_default();
    let indexed = (top.len() == 2 && is_index(top.cell(0))).then(|| top.cell(1));
    let head = match column.or(indexed) {
        Some(column) => Head::find(&sheet, Pick::Only(&[column.into()]))?,
        None => {
            let numbers = read_matrix(path, text, Pick::ALL, Some("choose the column of classes as `FILE#HEADING`"));
            let is_list = sheet.rows().all(|row| row.len() == 1);
            let has_names = is_list
                && sheet
                    .rows()
                    .skip(1)
                    .any(|row| sheet.parse(row.cell(0)).is_none() && !MISSING.contains(&row.cell(0)));
            if numbers.as_ref().is_ok_and(|numbers| numbers.len() == samples) || !has_names {
                return Ok(Labels { numbers: numbers?.into(), names: Vec::new() });
            }
            let mut counts = HashMap::<String, usize>::new();
            sheet.rows().for_each(|row| *counts.entry(row.cell(0).into()).or_default() += 1);
            let (length, stands_once) = (counts.values().sum::<usize>(), counts[top.cell(0)] == 1);
            // In a few rows, a class may well stand once.
            if stands_once && length == samples && samples >= 10 && counts.values().filter(|n| **n == 1).count() == 1 {
                let message = "this could be a class, or a heading over one label too few; give the list a heading";
                return Err(sheet.fault(&top, message));
            }
            let has_heading = stands_once && length == samples + 1;
            let first = rows.next().filter(|_| has_heading).unwrap_or(top);
            Head {
                widest: first.clone(),
                first,
                columns: vec![0],
                headings: Vec::new(),
                has_text_above: has_heading,
                doubtful_line: None,
            }
        }
    };
    let cells = Cells {
        widest: &head.widest,
        columns: &head.columns,
        header: None,
        named: Some(head.columns[0]),
        help: "give every sample its class",
    };
    let mut body = sheet.body(Some(&head.first), cells)?;
    let names = Vec::from_iter(std::mem::take(&mut body.names));
    let places = body.into_array(path, 1);
    Ok(match names.iter().map(|name| sheet.parse(name)).collect::<Option<Vec<f64>>>() {
        Some(numbers) => {
            let numbers = Array::new(&places.shape, places.iter().map(|place| numbers[place as usize]).collect());
            let long = names.into_iter().find(|name| sheet.parse(name).is_some_and(Origin::is_long));
            let origin = Origin { long_numbers: long.map(|name| (0, name)).into_iter().collect(), ..places.origin };
            Labels { numbers: Array { origin, ..numbers }.into(), names: Vec::new() }
        }
        None => Labels { numbers: places.into(), names },
    })
}

/// Whether a row, or the comment above the numbers, has all the required names.
pub fn has_header(path: &Path, text: &str, wanted: Wanted) -> bool {
    Sheet::new(path, text, false).is_ok_and(|sheet| ListHead::find(&sheet, wanted).is_ok())
}

/// Whether the text ends in a row of at least so many numbers, as a recording does and a note does not.
pub fn ends_in_numbers(path: &Path, text: &str, count: usize) -> bool {
    let has_them = |sheet: &Sheet, row: Row| row.len() >= count && row.cells().all(|cell| sheet.parse(cell).is_some());
    Sheet::new(path, text, false).is_ok_and(|sheet| sheet.rows().last().is_some_and(|row| has_them(&sheet, row)))
}

/// Pandas heads unnamed columns `0,1`, and writes every time below them with a point.
fn may_number_columns(first: &Row, below: &[&Row]) -> bool {
    let is_decimal = |column| below.iter().all(|row| row.cell(column).contains('.'));
    numbers_columns(first.cells()) && !below.is_empty() && (0..first.len()).any(is_decimal)
}

/// Where a list with named columns starts.
struct ListHead {
    header: Row,
    /// Whether the file has that header, and not just the model.
    is_written: bool,
    first: Option<Row>,
}

impl ListHead {
    fn find(sheet: &Sheet, wanted: Wanted) -> Result<Self> {
        let top = Vec::from_iter(sheet.rows().take(TOP_ROWS + 1));
        let is_number = |cell: &str| sheet.parse(cell).is_some();
        let is_header = |row: &Row| wanted.are_among(&Vec::from_iter(row.cells()));
        // Only titles may be passed over. A row with faulty numbers has to be read, and refused.
        let is_one_column = top.last().is_some_and(|row| row.len() == 1);
        let is_data = |row: &&Row| {
            let is_faulty = |cell| MISSING.contains(&cell) || resembles_number(cell, is_one_column);
            row.cells().any(is_number) || (row.len() > 1 || is_one_column) && row.cells().all(is_faulty)
        };
        let first = top.iter().find(is_data).cloned();
        let unwritten = |headings: &[String]| {
            if let Some(row) = top.last().filter(|_| first.is_none() && top.len() > 1) {
                return Err(sheet.fault(row, "no row holds a number; end the cells with commas, tabs or spaces"));
            }
            let below = |row: &Row| Vec::from_iter(top.iter().filter(|other| other.line > row.line));
            let is_doubtful = |row: &&Row| !wanted.is_unquestioned && may_number_columns(row, &below(row));
            if let Some(row) = first.as_ref().filter(is_doubtful) {
                return Err(sheet.fault(row, NUMBERED_COLUMNS));
            }
            let header = Row::new(first.as_ref().map_or(1, |row| row.line), headings);
            Ok(Self { header, is_written: false, first: first.clone() })
        };
        if let Some(given) = wanted.headings {
            return unwritten(given);
        }
        if let Some(start) = top.iter().take(TOP_ROWS).position(is_header) {
            let is_row = |row: &&Row| row.len() >= top[start].len().min(2) && row.cells().all(is_number);
            if let Some(row) = top[..start].iter().find(is_row) {
                return Err(sheet.fault(row, "these numbers stand above the header; move them below it"));
            }
            return Ok(Self {
                header: top[start].clone(),
                is_written: true,
                first: top[start + 1..].iter().find(|row| !is_header(row)).cloned(),
            });
        }
        match (sheet.comment_above(first.as_ref()).filter(is_header), wanted.alone) {
            (Some(header), _) => Ok(Self { header, is_written: true, first }),
            (None, Some(name)) if is_one_column && first.is_some() => unwritten(&[name.into()]),
            _ => {
                let names = wanted.required.join("` and `");
                Err(Error::data(
                    sheet.path.display(),
                    format!("no header names the columns `{names}`; {}", wanted.help),
                ))
            }
        }
    }
}

/// Finds the header that has all the required names, and reads the rows below it.
pub fn read_columns(path: &Path, text: &str, wanted: Wanted) -> Result<Columns> {
    let sheet = Sheet::new(path, text, false)?;
    let ListHead { header, is_written, first } = ListHead::find(&sheet, wanted)?;
    let (first, is_number) = (first.as_ref(), |cell: &str| sheet.parse(cell).is_some());
    let (columns, places) =
        wanted.choose(&Vec::from_iter(header.cells())).map_err(|message| sheet.fault(&header, message))?;
    let is_name = |cell: &str| !cell.is_empty() && !MISSING.contains(&cell) && !is_number(cell);
    let named = wanted.named.and_then(|(name, must)| {
        let place = places[columns.names.iter().position(|known| *known == name)?];
        first.is_some_and(|row| must || is_name(row.cell(place))).then_some(place)
    });
    let cells = Cells { widest: &header, columns: &places, header: Some(&header), named, help: NUMBER_HELP };
    let mut body = sheet.body(first, cells)?;
    let labels = named.map(|_| std::mem::take(&mut body.names));
    Ok(Columns {
        labels,
        headings: if is_written || wanted.headings.is_some() { columns.headings } else { Vec::new() },
        ..Columns::from_array(body.into_array(path, places.len()), &columns.names)
    })
}
