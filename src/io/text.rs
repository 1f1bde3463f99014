//! Takes the bytes of a text file, and gives its text.

/// Text as editors and spreadsheets save it, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
