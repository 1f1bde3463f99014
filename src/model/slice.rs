//! Takes a name such as `out[0:10]`, and gives the name and the range of neurons.

use std::ops::Range;

/// Takes `name[first:end]` apart. Either number may be left out.
pub fn split_slice(text: &str) -> (&str, Option<&str>) {
    text.split_once('[').map_or((text, None), |(name, slice)| (name.trim_end(), Some(slice)))
}

pub fn slice_range(slice: Option<&str>, size: usize) -> Option<Range<usize>> {
    let Some(slice) = slice else { return Some(0..size) };
    let (first, end) = slice.strip_suffix(']')?.split_once(':')?;
    let number = |text: &str, default| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
    Some(number(first, 0)?..number(end, size)?).filter(|range| !range.is_empty() && range.end <= size)
}
