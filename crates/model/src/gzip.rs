//! Compresses what is stored in clusters, and expands what others have compressed.

use std::io::{self, Read, Write};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};

/// `bytes` in gzip. The same bytes give the same result.
pub fn compress(bytes: &[u8]) -> Vec<u8> {
    compress_with(Compression::fast(), bytes)
}

/// As [`compress`], but smaller and slower.
pub fn compress_tightly(bytes: &[u8]) -> Vec<u8> {
    compress_with(Compression::best(), bytes)
}

fn compress_with(level: Compression, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    let written = encoder.write_all(bytes);
    (written.and(encoder.finish())).expect("memory takes any write")
}

/// What `compressed` holds. It is refused as soon as it passes `max_bytes`.
pub fn expand(compressed: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
    let (mut reader, mut bytes) = (
        MultiGzDecoder::new(compressed).take(max_bytes as u64 + 1),
        Vec::new(),
    );
    if reader.read_to_end(&mut bytes)? > max_bytes {
        let problem = format!("it expands to more than {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}
