//! Unpacks what was downloaded, in memory.

use std::{
    io::Read,
    path::{Component, Path},
};

use fleetward_model::{artifact::File, gzip};

/// Of all of an artifact's files together.
pub(crate) const MAX_UNPACKED_BYTES: usize = 32 << 20;
const MAX_ENTRIES: usize = 10_000;
const GZIP_MAGIC: &[u8] = b"\x1F\x8B";

/// The plain files of `download` if it is a `.tar.gz`, in the order of their paths. Otherwise itself.
pub fn unpack(download: File) -> Result<Vec<File>, String> {
    if !download.bytes.starts_with(GZIP_MAGIC) {
        return Ok(vec![download]);
    }
    let tar = gzip::expand(&download.bytes, MAX_UNPACKED_BYTES)
        .map_err(|it| format!("cannot unpack it: {it}"))?;
    // The library's errors quote the bytes that it could not read.
    let damaged = |_| "it is compressed, but holds no tar archive that can be read".to_owned();
    let (mut archive, mut files) = (tar::Archive::new(&*tar), Vec::new());
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        if count == MAX_ENTRIES {
            return Err(format!("the archive has more than {MAX_ENTRIES} entries"));
        }
        let path = within_archive(&entry.path().map_err(damaged)?)?;
        // Links are not followed, and a sparse file could expand without limit.
        if entry.header().entry_type().is_file() {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).map_err(damaged)?;
            files.push(File {
                path: Some(path),
                bytes,
            });
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

fn within_archive(path: &Path) -> Result<String, String> {
    let parts = path
        .components()
        .filter(|it| *it != Component::CurDir)
        .map(|part| match part {
            Component::Normal(name) => Ok(name.to_string_lossy()),
            _ => Err(format!(
                "the path {:?} leads out of the archive",
                path.display().to_string()
            )),
        });
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join("/"))
}

#[cfg(test)]
mod tests {
    use tar::{Builder, EntryType, Header};

    use super::*;

    fn unpacked<'a>(
        entries: impl IntoIterator<Item = (&'a str, EntryType, &'a [u8])>,
    ) -> Result<Vec<File>, String> {
        let mut builder = Builder::new(Vec::new());
        for (path, kind, bytes) in entries {
            let mut header = Header::new_gnu();
            // The builder itself would refuse a path that leads out.
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(kind);
            header.set_size(bytes.len() as u64);
            header.set_cksum();
            builder.append(&header, bytes).unwrap();
        }
        let bytes = gzip::compress(&builder.into_inner().unwrap());
        unpack(File { path: None, bytes })
    }

    #[test]
    fn only_plain_files_are_taken_and_in_order() {
        let files = unpacked([
            ("./b/c.yaml", EntryType::Regular, &b"c"[..]),
            ("b", EntryType::Directory, b""),
            ("link.yaml", EntryType::Symlink, b""),
            ("a.yaml", EntryType::Regular, b"a"),
        ]);
        let paths: Vec<_> = files
            .unwrap()
            .into_iter()
            .filter_map(|it| it.path)
            .collect();
        assert_eq!(paths, ["a.yaml", "b/c.yaml"]);
    }

    #[test]
    fn an_archive_that_leads_out_or_passes_a_limit_is_refused() {
        let file = |path| (path, EntryType::Regular, &b""[..]);
        for path in ["../x", "/x", "a/../../x"] {
            assert!(unpacked([file(path)]).unwrap_err().contains("leads out"));
        }
        assert!(
            unpacked(vec![file("x"); MAX_ENTRIES + 1])
                .unwrap_err()
                .contains("entries")
        );
        let bomb = gzip::compress(&vec![0; 1 << 20]).repeat((MAX_UNPACKED_BYTES >> 20) + 1);
        let error = unpack(File {
            path: None,
            bytes: bomb,
        })
        .unwrap_err();
        assert!(error.contains("more than 32 MiB"), "{error}");
    }
}
