//! Decodes text however an editor or a shell saved it: UTF-8 or UTF-16, with any line ending.

use std::io;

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
    fn other_encodings_are_refused_rather_than_guessed() {
        let (latin_1, cut_utf16, utf32) = (b"caf\xE9", b"\xFF\xFEa\0b", b"\xFF\xFE\0\0a\0\0\0");
        let unmarked_utf16 = b"a\0b\0";
        for bytes in [&latin_1[..], cut_utf16, utf32, unmarked_utf16] {
            assert!(decode(bytes).is_err(), "{bytes:?}");
        }
    }
}
