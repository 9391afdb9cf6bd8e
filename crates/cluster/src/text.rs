//! Reads text however an editor or a shell saved it: UTF-8 or UTF-16, with any line ending.

use std::{
    fs::File,
    io::{
        Read, {self},
    },
    path::Path,
};

/// The size of the largest file that [`read`] takes.
pub const MAX_BYTES: usize = 64 << 20;

/// The text of the file at `path`.
pub fn read(path: &Path) -> io::Result<String> {
    read_within(File::open(path)?, MAX_BYTES)
}

/// The text of `source`, which is refused as soon as it passes `max_bytes`: a pipe or a device
/// has no size to ask for, and may never end.
pub fn read_within(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes {
        let problem = match max_bytes >> 20 {
            0 => format!("it is larger than {} KiB", max_bytes >> 10),
            mib => format!("it is larger than {mib} MiB"),
        };
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    decode(&bytes)
}

/// The text in `bytes`, without byte order marks and with lines that end in `\n`.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    // Without a mark, UTF-16 shows in the zero byte of its first character, which is ASCII.
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.into()).ok(),
    };
    let text = text.filter(|text| !text.contains('\0')).ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 or UTF-16 text")
    })?;
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        // `cat` leaves the mark of each file that it joins.
        .replace("\n\u{FEFF}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .map(Result::ok)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for text in [
            "a: é🚀\nb\n",
            "\u{FEFF}a: é🚀\r\nb\r\n",
            "a: é🚀\rb\r",
            "\u{FEFF}a: é🚀\n\u{FEFF}b\n",
        ] {
            let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
            let encodings: [Vec<u8>; 3] = [
                text.into(),
                utf16(u16::to_le_bytes),
                utf16(u16::to_be_bytes),
            ];
            for bytes in encodings {
                assert_eq!(decode(&bytes).unwrap(), "a: é🚀\nb\n", "{bytes:?}");
            }
        }
    }

    #[test]
    fn an_endless_source_is_refused_at_the_limit() {
        let letters = || io::repeat(b'a');
        assert_eq!(read_within(letters().take(2048), 2048).unwrap().len(), 2048);
        let error = read_within(letters(), 2048).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than 2 KiB");
    }

    #[test]
    fn other_encodings_are_refused_rather_than_guessed() {
        let (latin_1, cut_utf16, utf32) = (b"caf\xE9", b"\xFF\xFEa\0b", b"\xFF\xFE\0\0a\0\0\0");
        for bytes in [&latin_1[..], cut_utf16, utf32] {
            assert!(decode(bytes).is_err(), "{bytes:?}");
        }
    }
}
