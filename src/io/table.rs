//! Reads tables of text: matrices of numbers, and lists with named columns.

use std::path::Path;

use csv::StringRecord;

use super::columns::{Columns, Wanted};
use crate::error::{Error, Result};
use crate::model::{Array, Origin};

/// What spreadsheets, R and pandas write for a value that is missing. They are neither comments nor headings.
const MISSING: [&str; 11] =
    ["#N/A", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "NA", "N/A", "NULL", "None"];

struct Row {
    line: u64,
    cells: StringRecord,
}

/// The rows of a file that hold anything but comments.
struct Sheet<'a> {
    path: &'a Path,
    rows: Vec<Row>,
    /// The lines that have cells, all of them empty.
    gaps: Vec<u64>,
    /// Where cells end at semicolons or tabs, a comma in a number is its decimal mark.
    decimal_commas: bool,
}

/// The heading that pandas and R give to their column of row numbers.
pub fn is_index(heading: &str) -> bool {
    heading.is_empty() || heading == "Unnamed: 0" || heading.eq_ignore_ascii_case("index")
}

impl<'a> Sheet<'a> {
    fn new(path: &'a Path, text: &str) -> Result<Self> {
        let text = text.replace("\r\n", "\n");
        let is_content = |line: &str| match line.trim() {
            line if line.starts_with('#') => MISSING.iter().any(|missing| line.starts_with(missing)),
            line => !line.is_empty(),
        };
        let (numbers, lines): (Vec<u64>, Vec<&str>) =
            (1..).zip(text.split(['\n', '\r'])).filter(|(_, l)| is_content(l)).unzip();
        let last = lines.last().map_or("", |line| line.trim());
        let delimiter = [';', '\t', ','].into_iter().find(|mark| last.contains(*mark));
        let joined = match delimiter {
            Some(_) => lines.join("\n"),
            None if !last.contains(' ') => lines.join("\n"),
            None => lines.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(",") + "\n").collect(),
        };
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter.unwrap_or(',') as u8).has_headers(false).flexible(true).trim(csv::Trim::All);
        let (mut rows, mut gaps) = (Vec::new(), Vec::new());
        for cells in reader.from_reader(joined.as_bytes()).into_records() {
            let mut cells = cells.map_err(|cause| Error::data(path.display(), cause.to_string()))?;
            let line = cells.position().map_or(0, |position| numbers[position.line() as usize - 1]);
            cells.truncate(cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count());
            if cells.is_empty() { gaps.push(line) } else { rows.push(Row { line, cells }) }
        }
        let cells = rows.iter().flat_map(|row| row.cells.iter().map(move |cell| (row.line, cell)));
        let mut with_points = cells.filter(|(_, cell)| cell.contains('.') && cell.parse::<f64>().is_ok());
        let first = with_points.clone().next();
        if let Some((line, cell)) = first.filter(|_| delimiter == Some(';'))
            && with_points.all(|(_, cell)| may_group_thousands(cell))
        {
            let message = format!(
                "the point in {cell:?} could mark decimals or thousands; \
                 save the file with no thousands separators, or with commas between the cells"
            );
            return Err(Error::data(format!("{}:{line}", path.display()), message));
        }
        let decimal_commas = first.is_none() && matches!(delimiter, Some(';' | '\t'));
        Ok(Self { path, rows, gaps, decimal_commas })
    }

    fn fault(&self, row: &Row, message: impl Into<String>) -> Error {
        Error::data(format!("{}:{}", self.path.display(), row.line), message)
    }

    fn parse(&self, cell: &str) -> Option<f64> {
        cell.parse().ok().or_else(|| cell.replace(',', ".").parse().ok().filter(|_| self.decimal_commas))
    }

    fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = row.cells.get(column).unwrap_or("");
        self.parse(cell).ok_or_else(|| match cell {
            "" => self.fault(row, format!("column {} is empty; fill it in or remove the row", column + 1)),
            _ => self.fault(row, format!("{cell:?} in column {} is not a number; write it like 1234.5", column + 1)),
        })
    }

    fn check_width(&self, row: &Row, first: &Row) -> Result<()> {
        let (found, expected) = (row.cells.len(), first.cells.len());
        if found <= expected {
            return Ok(());
        }
        Err(self.fault(row, format!("there are {found} cells here, but {expected} on line {}", first.line)))
    }
}

/// As in `12.500`, which is 12500 where spreadsheets end their cells at semicolons.
fn may_group_thousands(cell: &str) -> bool {
    let has_length = |digits: &str, lengths: std::ops::RangeInclusive<usize>| {
        lengths.contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_digit())
    };
    (cell.trim_start_matches('-').split_once('.'))
        .is_some_and(|(high, low)| has_length(high, 1..=3) && !high.starts_with('0') && has_length(low, 3..=3))
}

/// Rows of text above the numbers are titles and headings.
pub fn read_matrix(path: &Path, text: &str) -> Result<Array> {
    let sheet = Sheet::new(path, text)?;
    let numbers_columns = |cells: csv::StringRecordIter| cells.enumerate().all(|(k, cell)| cell == k.to_string());
    let is_heading = |row: &Row| {
        let mut cells = row.cells.iter();
        cells.clone().all(|cell| sheet.parse(cell).is_none() && !MISSING.contains(&cell))
            || (cells.next().is_some_and(is_index) && numbers_columns(cells))
    };
    let (headings, rows) = sheet.rows.split_at(sheet.rows.iter().take_while(|row| is_heading(row)).count());
    let Some(first) = rows.first() else { return Err(Error::data(path.display(), "the file holds no numbers")) };
    let width = first.cells.len();
    let skipped = usize::from(width > 1 && headings.last().is_some_and(|row| is_index(&row.cells[0])));
    let mut numbers = Vec::new();
    for row in rows {
        sheet.check_width(row, first)?;
        for column in skipped..width {
            numbers.push(sheet.number(row, column)?);
        }
    }
    let mut array = Array::new(&[rows.len(), width - skipped], numbers);
    array.origin.file = Some(path.into());
    array.origin.lines = rows.iter().map(|row| row.line).collect();
    // A single column often starts with a 0, so there the other rows must look different.
    let is_decimal = |row: &Row| row.cells.as_slice().contains(['.', ',', 'e']);
    let may_be_header = headings.is_empty()
        && rows.len() > 1
        && numbers_columns(first.cells.iter())
        && (width > 1 || rows[1..].iter().all(is_decimal));
    let gap = sheet.gaps.iter().find(|&&line| line > first.line && line < rows[rows.len() - 1].line);
    array.origin.doubt = match gap {
        _ if may_be_header => Some((
            first.line,
            "this row could be data or the columns' numbers; remove it, or write it as decimals like 0.0",
        )),
        Some(&line) => Some((line, "this empty row could be missing values or a mere gap; fill it in or remove it")),
        None => None,
    };
    Ok(array)
}

/// Finds the header that has all the required names, and reads the rows below it.
pub fn read_columns(path: &Path, text: &str, wanted: Wanted) -> Result<Columns> {
    let sheet = Sheet::new(path, text)?;
    let has_numbers = |row: &Row| row.cells.len() > 1 && row.cells.iter().any(|cell| sheet.parse(cell).is_some());
    let first_numbers = sheet.rows.iter().position(has_numbers).unwrap_or(sheet.rows.len());
    // NumPy's `savetxt` writes the header as a comment.
    let line = sheet.rows.get(first_numbers).map_or(u64::MAX, |row| row.line);
    let comments = (1..line).zip(text.lines()).filter_map(|(line, text)| Some((line, text.trim().strip_prefix('#')?)));
    let commented =
        comments.last().and_then(|(line, text)| Some(Row { line, ..Sheet::new(path, text).ok()?.rows.pop()? }));
    let is_header = |row: &Row| wanted.are_among(&Vec::from_iter(&row.cells));
    let given = wanted.headings.map(|headings| Row { line, cells: headings.iter().collect() });
    let (header, rows) = match (&given, sheet.rows.iter().position(is_header), &commented) {
        (Some(given), ..) => (given, &sheet.rows[first_numbers..]),
        (_, Some(start), _) => {
            let all_numbers =
                |row: &&Row| row.cells.len() > 1 && row.cells.iter().all(|cell| sheet.parse(cell).is_some());
            if let Some(row) = sheet.rows[..start].iter().find(all_numbers) {
                return Err(sheet.fault(row, "these numbers stand above the header; move them below it"));
            }
            (&sheet.rows[start], &sheet.rows[start + 1..])
        }
        (.., Some(commented)) if is_header(commented) => (commented, &sheet.rows[first_numbers..]),
        _ => {
            let names = wanted.required.join("` and `");
            return Err(Error::data(path.display(), format!("no header names the columns `{names}`; {}", wanted.help)));
        }
    };
    let (mut columns, places) =
        wanted.choose(&Vec::from_iter(&header.cells)).map_err(|message| sheet.fault(header, message))?;
    rows.iter().try_for_each(|row| sheet.check_width(row, header))?;
    for (name, place) in columns.names.iter().zip(places) {
        let cell = |row: &Row| {
            row.cells.get(place).filter(|cell| !cell.is_empty() && !MISSING.contains(cell)).map(String::from)
        };
        let is_name = |row: &Row| cell(row).is_some_and(|cell| sheet.parse(&cell).is_none());
        let has_names =
            wanted.named.is_some_and(|(named, must)| named == *name && (must || rows.first().is_some_and(is_name)));
        let mut number = |row: &Row| match has_names.then(|| cell(row)).flatten() {
            Some(label) => Ok(columns.labels.get_or_insert_default().insert_full(label).0 as f64),
            None => sheet.number(row, place),
        };
        columns.numbers.push(rows.iter().map(&mut number).collect::<Result<_>>()?);
    }
    let origin =
        Origin { file: Some(path.into()), lines: rows.iter().map(|row| row.line).collect(), ..Origin::default() };
    Ok(Columns { origin, ..columns })
}
