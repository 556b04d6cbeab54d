//! Turns the bytes of a text file into one form: UTF-8 with LF line ends and no byte order marks.

use std::borrow::Cow;

pub(crate) const BOM: char = '\u{feff}';

/// Why a file is not text. `line` is where decoding stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the text is not valid {encoding}; save the file as UTF-8")]
pub struct DecodeError {
    pub line: usize,
    encoding: &'static str,
}

/// Decodes UTF-8, or UTF-16 of either byte order, drops byte order marks and ends lines with LF.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(DecodeError {
                line: 1,
                encoding: "UTF-8 or UTF-16 (it is UTF-32)",
            });
        }
        // Without a mark, the zero half of a first ASCII character gives the byte order away.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Cow::Owned(utf16(bytes, u16::from_le_bytes)?),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Cow::Owned(utf16(bytes, u16::from_be_bytes)?),
        _ => Cow::Borrowed(utf8(bytes)?),
    };
    Ok(normalize(text.into_owned()))
}

/// Ends lines with LF and drops the byte order marks that start a file, also after concatenation.
pub(crate) fn normalize(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if !text.contains(BOM) {
        return text;
    }
    let mut clean = String::with_capacity(text.len());
    for (index, part) in text.split(BOM).enumerate() {
        let inside_line = index > 0 && !clean.is_empty() && !clean.ends_with('\n');
        if inside_line {
            // A file that was appended to one without a final newline.
            let starts_file =
                part.starts_with("---\n") || (clean.ends_with('}') && part.starts_with('{'));
            clean.push(if starts_file { '\n' } else { BOM });
        }
        clean.push_str(part);
    }
    clean
}

pub(crate) fn count_newlines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    std::str::from_utf8(bytes).map_err(|error| DecodeError {
        line: 1 + count_newlines(bytes.get(..error.valid_up_to()).unwrap_or_default()),
        encoding: "UTF-8",
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, DecodeError> {
    let invalid = |read: &str| DecodeError {
        line: 1 + count_newlines(read.as_bytes()),
        encoding: "UTF-16",
    };
    let (pairs, odd_byte) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| invalid(&text))?);
    }
    if odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(invalid(&text))
    }
}
