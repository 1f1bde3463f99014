//! Cuts a file of text into rows and cells, and reads columns of them as numbers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use csv_core::ReadRecordResult;
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::model::{Array, Origin};

/// What spreadsheets, R and pandas write for a value that is missing. They are neither comments nor headings.
pub const MISSING: [&str; 12] =
    ["#N/A", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "NA", "N/A", "NULL", "None", "?"];
const MINUS_SIGNS: [char; 2] = ['\u{2212}', '\u{2013}'];
/// Threads take parts of about this many bytes.
const PART: usize = 1 << 20;

pub struct Sheet<'a> {
    pub path: &'a Path,
    text: Cow<'a, str>,
    /// `None` for runs of spaces.
    delimiter: Option<u8>,
    /// Where cells end at semicolons or tabs, a comma in a number is its decimal mark.
    decimal_commas: bool,
}

/// The cells of a line, up to the last that is not empty.
#[derive(Clone, Default)]
pub struct Row {
    pub line: u64,
    /// Where it starts in the sheet's text.
    offset: usize,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    pub fn new(line: u64, cells: &[String]) -> Self {
        let ends = cells.iter().scan(0, |end, cell| Some(std::mem::replace(end, *end + cell.len()) + cell.len()));
        Self { line, offset: 0, text: cells.concat(), ends: ends.collect() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Empty past the end.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end].trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|column| self.cell(column))
    }
}

/// Goes through the lines that hold anything but comments.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    /// The number of the line at `offset`.
    line: u64,
    delimiter: Option<u8>,
    parser: csv_core::Reader,
    unquoted: Vec<u8>,
}

fn is_content(line: &str) -> bool {
    match line.trim_start() {
        line if line.starts_with('#') => MISSING.iter().any(|missing| line.starts_with(missing)),
        line => !line.is_empty(),
    }
}

impl Cursor<'_> {
    /// Returns false at the end. A quoted cell may take several lines.
    fn read(&mut self, row: &mut Row) -> bool {
        let (mut bytes, mut cells, mut has_begun) = (0, 0, false);
        loop {
            let line = self.text[self.offset..].split_inclusive('\n').next().unwrap_or_default();
            if !has_begun {
                (row.line, row.offset) = (self.line, self.offset);
            }
            (self.line, self.offset) = (self.line + 1, self.offset + line.len());
            let has_empty_cells = self.delimiter == Some(b'\t') && line.contains('\t') && line.trim().is_empty();
            if !line.is_empty() && !is_content(line) && !has_empty_cells {
                continue;
            }
            let spaced = self.delimiter.is_none().then(|| with_commas(line));
            let input = spaced.as_deref().unwrap_or(line).as_bytes();
            self.unquoted.resize(self.unquoted.len().max(bytes + input.len() + 1), 0);
            row.ends.resize(cells + input.len() + 1, 0);
            let (outcome, _, more_bytes, more_cells) =
                self.parser.read_record(input, &mut self.unquoted[bytes..], &mut row.ends[cells..]);
            (bytes, cells, has_begun) = (bytes + more_bytes, cells + more_cells, true);
            match outcome {
                ReadRecordResult::End => return false,
                ReadRecordResult::Record => break,
                _ => {}
            }
        }
        row.ends.truncate(cells);
        row.text.clear();
        row.text += str::from_utf8(&self.unquoted[..bytes]).expect("only ASCII was taken out");
        while row.len() > 0 && row.cell(row.len() - 1).is_empty() {
            row.ends.pop();
        }
        true
    }
}

fn with_commas(line: &str) -> String {
    let mut cells = String::with_capacity(line.len() + 1);
    line.split_whitespace().for_each(|cell| cells.extend([cell, ","]));
    cells.pop().map(|_| cells + "\n").unwrap_or_default()
}

/// Some columns of a sheet.
#[derive(Default)]
pub struct Body {
    /// By row.
    numbers: Vec<f64>,
    lines: Vec<u64>,
    /// Those of a column of names, whose numbers are then their places here.
    pub names: IndexSet<String>,
    /// The first line that has cells, all of them empty.
    pub gap: Option<u64>,
    long_numbers: BTreeMap<usize, String>,
}

impl Body {
    pub fn into_array(self, path: &Path, columns: usize) -> Array {
        let array = Array::new(&[self.lines.len(), columns], self.numbers);
        let Self { lines, long_numbers, .. } = self;
        Array { origin: Origin { file: Some(path.into()), lines, long_numbers, ..Origin::default() }, ..array }
    }
}

/// The cells to read in each row.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    /// No row may be wider than this one.
    pub widest: &'a Row,
    pub columns: &'a [usize],
    /// A row to pass over, since files that were joined each bring their own.
    pub header: Option<&'a Row>,
    /// The one of them that holds names.
    pub named: Option<usize>,
    /// What to do about text where a number should be.
    pub help: &'a str,
}

impl<'a> Sheet<'a> {
    /// With `is_list`, a space may be part of a name.
    pub fn new(path: &'a Path, text: &'a str, is_list: bool) -> Result<Self> {
        let text: Cow<str> =
            if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() };
        let last = text.lines().rfind(|line| is_content(line)).unwrap_or_default().trim();
        let is_spaced = last.contains(' ') && !is_list;
        let delimiter = (*b";\t,").into_iter().find(|mark| last.as_bytes().contains(mark));
        let sheet = Self { path, delimiter: delimiter.or((!is_spaced).then_some(b',')), text, decimal_commas: false };
        if !matches!(delimiter, Some(b';' | b'\t')) {
            return Ok(sheet);
        }
        // Semicolons go with decimal commas, so there a point is in doubt. Tabs go with either mark, but programs
        // write points, so there a comma is.
        let decimal_commas = sheet.numbers_with('.').next().is_none();
        match delimiter {
            Some(b';') => sheet.check_mark('.', "point")?,
            _ if decimal_commas => sheet.check_mark(',', "comma")?,
            _ => {}
        }
        Ok(Self { decimal_commas, ..sheet })
    }

    /// The cells that are numbers with this decimal mark, and their lines.
    fn numbers_with(&self, mark: char) -> impl Iterator<Item = (u64, String)> + '_ {
        let has_it = move |cell: &&str| cell.contains(mark) && plain(&cell.replace(mark, ".")).is_some();
        let rows = self.text.contains(mark).then(|| self.rows()).into_iter().flatten();
        rows.flat_map(move |row| Vec::from_iter(row.cells().filter(has_it).map(|cell| (row.line, cell.to_owned()))))
    }

    /// Refuses a mark that could group thousands wherever it stands.
    fn check_mark(&self, mark: char, name: &str) -> Result<()> {
        let mut numbers = self.numbers_with(mark).peekable();
        let Some((line, cell)) = numbers.peek().cloned() else { return Ok(()) };
        if !numbers.all(|(_, cell)| may_group_thousands(&cell, mark)) {
            return Ok(());
        }
        let message = format!(
            "the {name} in {cell:?} could mark decimals or thousands; \
             save the file with no thousands separators, or with decimal points and commas between the cells"
        );
        Err(Error::data(format!("{}:{line}", self.path.display()), message))
    }

    fn cursor(&self, part: std::ops::Range<usize>, line: u64) -> Cursor<'_> {
        Cursor {
            text: &self.text[..part.end],
            offset: part.start,
            line,
            delimiter: self.delimiter,
            parser: csv_core::ReaderBuilder::new().delimiter(self.delimiter.unwrap_or(b',')).build(),
            unquoted: Vec::new(),
        }
    }

    /// Those that are not empty, for finding the header.
    pub fn rows(&self) -> impl Iterator<Item = Row> + '_ {
        let (mut cursor, mut row) = (self.cursor(0..self.text.len(), 1), Row::default());
        std::iter::from_fn(move || cursor.read(&mut row).then(|| row.clone())).filter(|row| row.len() > 0)
    }

    /// The last comment above a row, or in the file, as cells. NumPy's `savetxt` writes its header so.
    pub fn comment_above(&self, row: Option<&Row>) -> Option<Row> {
        let lines = (1..).zip(self.text[..row.map_or(self.text.len(), |row| row.offset)].lines());
        let (line, comment) = lines.filter_map(|(line, text)| Some((line, text.trim().strip_prefix('#')?))).last()?;
        Some(Row { line, ..Sheet::new(self.path, comment, false).ok()?.rows().next()? })
    }

    pub fn fault(&self, row: &Row, message: impl Into<String>) -> Error {
        Error::data(format!("{}:{}", self.path.display(), row.line), message)
    }

    pub fn parse(&self, cell: &str) -> Option<f64> {
        plain(cell).or_else(|| plain(&cell.replace(',', ".")).filter(|_| self.decimal_commas))
    }

    /// Where rows start with text, one that starts with `#` would be lost as a comment.
    fn check_comments(&self, first: &Row, header: &Row) -> Result<()> {
        if header.len() < 2 || self.parse(first.cell(0)).is_some() {
            return Ok(());
        }
        let (mut end, mut row) = (0, Row::default());
        for (line, text) in (1..).zip(self.text.split_inclusive('\n')) {
            end += text.len();
            let Some(rest) = text.strip_prefix('#').filter(|_| line > header.line && !is_content(text)) else {
                continue;
            };
            if self.cursor(end - rest.len()..end, line).read(&mut row) && row.len() == header.len() {
                return Err(self.fault(&row, "this could be a row or a comment; quote its first cell, or remove it"));
            }
        }
        Ok(())
    }

    /// Reads the rows from `first` on.
    pub fn body(&self, first: Option<&Row>, cells: Cells) -> Result<Body> {
        first.map(|first| self.check_comments(first, cells.widest)).transpose()?;
        let Some(&Row { mut offset, mut line, .. }) = first else { return Ok(Body::default()) };
        // A quoted cell may hold the end of a line, and names are numbered as they come.
        let is_whole = cells.named.is_some() || self.text[offset..].contains('"');
        let (bytes, mut parts) = (self.text.as_bytes(), Vec::new());
        while offset < bytes.len() {
            let next_line = bytes.iter().skip(offset + PART).position(|byte| *byte == b'\n').filter(|_| !is_whole);
            let end = next_line.map_or(bytes.len(), |length| offset + PART + length + 1);
            parts.push((offset..end, line));
            line += bytes[offset..end].iter().filter(|byte| **byte == b'\n').count() as u64;
            offset = end;
        }
        let parts: Vec<_> =
            parts.into_par_iter().map(|(part, line)| self.read(self.cursor(part, line), cells)).collect();
        let mut whole = Body::default();
        for part in parts {
            let Body { numbers, lines, names, gap, long_numbers } = part?;
            whole.long_numbers = long_numbers.into_iter().chain(whole.long_numbers).collect();
            whole.numbers.extend(numbers);
            whole.lines.extend(lines);
            (whole.names, whole.gap) = (names, whole.gap.or(gap));
        }
        whole.gap.take_if(|gap| whole.lines.last() < Some(gap));
        Ok(whole)
    }

    fn read(&self, mut cursor: Cursor, Cells { widest, columns, header, named, help }: Cells) -> Result<Body> {
        let (mut body, mut row) = (Body::default(), Row::default());
        while cursor.read(&mut row) {
            if row.len() == 0 {
                body.gap.get_or_insert(row.line);
                continue;
            } else if header.is_some_and(|header| header.text == row.text && header.ends == row.ends) {
                continue;
            } else if row.len() > widest.len() {
                let message =
                    format!("there are {} cells here, but {} on line {}", row.len(), widest.len(), widest.line);
                return Err(self.fault(&row, message));
            }
            for (place, &column) in columns.iter().enumerate() {
                let number = match row.cell(column) {
                    "" => Err(format!("column {} is empty; fill it in or remove the row", column + 1)),
                    cell if named == Some(column) && (MISSING.contains(&cell) || cell.eq_ignore_ascii_case("nan")) => {
                        Err(format!("{cell:?} could be a name or a missing value; rename it, or remove the row"))
                    }
                    cell if named == Some(column) => {
                        Ok(body.names.get_index_of(cell).unwrap_or_else(|| body.names.insert_full(cell.into()).0)
                            as f64)
                    }
                    cell => self
                        .parse(cell)
                        .ok_or_else(|| format!("{cell:?} in column {} is not a number; {help}", column + 1)),
                };
                let number = number.map_err(|message| self.fault(&row, message))?;
                if Origin::is_long(number) {
                    body.long_numbers.entry(place).or_insert_with(|| row.cell(column).into());
                }
                body.numbers.push(number);
            }
            body.lines.push(row.line);
        }
        Ok(body)
    }
}

/// A number with a decimal point. Typeset tables, and spreadsheets in some languages, have their own minus sign.
fn plain(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| cell.replace(MINUS_SIGNS, "-").parse().ok())
}

/// As in `12.500` or `12,500`, either of which is 12500 somewhere.
fn may_group_thousands(cell: &str, mark: char) -> bool {
    let has_length = |digits: &str, lengths: std::ops::RangeInclusive<usize>| {
        lengths.contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_digit())
    };
    (cell.trim_start_matches(['-', '+']).trim_start_matches(MINUS_SIGNS).split_once(mark))
        .is_some_and(|(high, low)| has_length(high, 1..=3) && !high.starts_with('0') && has_length(low, 3..=3))
}
