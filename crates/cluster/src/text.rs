//! Reads text from files and pipes, within a limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

pub use fleetward_model::text::decode;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_source_is_refused_at_the_limit() {
        let letters = || io::repeat(b'a');
        assert_eq!(read_within(letters().take(2048), 2048).unwrap().len(), 2048);
        let error = read_within(letters(), 2048).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than 2 KiB");
    }
}
