//! Finds the header of a table of text, and reads what is below it: a matrix, a list with named columns, or classes.

use std::collections::HashMap;
use std::path::Path;

use super::columns::{Columns, Wanted};
use super::sheet::{Cells, MISSING, Row, Sheet};
use crate::error::{Error, Result};
use crate::model::Array;
use crate::plan::{Labels, Pick};

const NUMBER_HELP: &str = "write it like 1234.5";

/// The heading that pandas and R give to their column of row numbers.
pub fn is_index(heading: &str) -> bool {
    heading.is_empty() || heading == "Unnamed: 0" || heading.eq_ignore_ascii_case("index")
}

fn numbers_columns<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.enumerate().all(|(column, cell)| cell == column.to_string())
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
        Ok(Self { first, widest, columns, headings, has_text_above })
    }
}

/// `help` tells what to do about a cell of text.
pub fn read_matrix(path: &Path, text: &str, pick: Pick, help: Option<&str>) -> Result<Array> {
    let sheet = Sheet::new(path, text, false)?;
    let Head { first, widest, columns, headings, has_text_above } = Head::find(&sheet, pick)?;
    let body = sheet.body(
        Some(&first),
        Cells { widest: &widest, columns: &columns, named: None, help: help.unwrap_or(NUMBER_HELP) },
    )?;
    let gap =
        body.gap.map(|line| (line, "this empty row could be missing values or a mere gap; fill it in or remove it"));
    let mut array = Array { headings, ..body.into_array(path, columns.len()) };
    // A single column often starts with a 0, so there the other rows must look different.
    let is_decimal = |row: Row| row.cell(0).contains(['.', ',', 'e']);
    let may_be_header = !has_text_above
        && array.shape[0] > 1
        && numbers_columns(first.cells())
        && (first.len() > 1 || sheet.rows().skip(1).all(is_decimal));
    let header =
        (first.line, "this row could be data or the columns' numbers; remove it, or write it as decimals like 0.0");
    array.origin.doubt = may_be_header.then_some(header).or(gap);
    Ok(array)
}

/// The `column` of a table, or its only one. Whether a list of names has a heading shows by the number of `samples`.
pub fn read_labels(path: &Path, text: &str, column: Option<&str>, samples: usize) -> Result<Labels> {
    let sheet = Sheet::new(path, text, column.is_none())?;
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
            Head { widest: first.clone(), first, columns: vec![0], headings: Vec::new(), has_text_above: has_heading }
        }
    };
    let cells = Cells {
        widest: &head.widest,
        columns: &head.columns,
        named: Some(head.columns[0]),
        help: "give every sample its class",
    };
    let mut body = sheet.body(Some(&head.first), cells)?;
    let names = Vec::from_iter(std::mem::take(&mut body.names));
    let places = body.into_array(path, 1);
    Ok(match names.iter().map(|name| sheet.parse(name)).collect::<Option<Vec<f64>>>() {
        Some(numbers) => {
            let numbers = Array::new(&places.shape, places.iter().map(|place| numbers[place as usize]).collect());
            Labels { numbers: Array { origin: places.origin, ..numbers }.into(), names: Vec::new() }
        }
        None => Labels { numbers: places.into(), names },
    })
}

/// Finds the header that has all the required names, and reads the rows below it.
pub fn read_columns(path: &Path, text: &str, wanted: Wanted) -> Result<Columns> {
    /// No header stands further down.
    const TOP_ROWS: usize = 1000;
    let sheet = Sheet::new(path, text, false)?;
    let top = Vec::from_iter(sheet.rows().take(TOP_ROWS + 1));
    let is_number = |cell: &str| sheet.parse(cell).is_some();
    let first_numbers = top.iter().find(|row| row.len() > 1 && row.cells().any(is_number));
    let is_header = |row: &Row| wanted.are_among(&Vec::from_iter(row.cells()));
    let (header, first) = match (wanted.headings, top.iter().take(TOP_ROWS).position(is_header)) {
        (Some(given), _) => (Row::new(first_numbers.map_or(1, |row| row.line), given), first_numbers),
        (_, Some(start)) => {
            if let Some(row) = top[..start].iter().find(|row| row.len() > 1 && row.cells().all(is_number)) {
                return Err(sheet.fault(row, "these numbers stand above the header; move them below it"));
            }
            (top[start].clone(), top.get(start + 1))
        }
        _ => {
            let names = wanted.required.join("` and `");
            let missing =
                || Error::data(path.display(), format!("no header names the columns `{names}`; {}", wanted.help));
            (sheet.comment_above(first_numbers).filter(is_header).ok_or_else(missing)?, first_numbers)
        }
    };
    let (columns, places) =
        wanted.choose(&Vec::from_iter(header.cells())).map_err(|message| sheet.fault(&header, message))?;
    let is_name = |cell: &str| !cell.is_empty() && !MISSING.contains(&cell) && !is_number(cell);
    let named = wanted.named.and_then(|(name, must)| {
        let place = places[columns.names.iter().position(|known| *known == name)?];
        first.is_some_and(|row| must || is_name(row.cell(place))).then_some(place)
    });
    let mut body = sheet.body(first, Cells { widest: &header, columns: &places, named, help: NUMBER_HELP })?;
    let labels = named.map(|_| std::mem::take(&mut body.names));
    Ok(Columns {
        labels,
        headings: columns.headings,
        ..Columns::from_array(body.into_array(path, places.len()), &columns.names)
    })
}
