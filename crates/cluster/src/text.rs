//! Reads text however an editor or a shell saved it: UTF-8 or UTF-16, with any line ending.

use std::{
    fs::File,
    io::{self, Read},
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
    // A byte order mark overrides the encoding.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        let problem = "it is not UTF-8 text, nor UTF-16 with a byte order mark";
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    }
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        // `cat` leaves the mark of each file that it joins.
        .replace("\n\u{FEFF}", "\n"))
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
            let marked = format!("\u{FEFF}{text}");
            let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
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
        let unmarked_utf16 = b"a\0b\0";
        for bytes in [&latin_1[..], cut_utf16, utf32, unmarked_utf16] {
            assert!(decode(bytes).is_err(), "{bytes:?}");
        }
    }
}
