//! Packs a chart's files for `helm`. No path of a chart is ever written to disk.

use fleetward_artifacts::unpack;
use fleetward_model::{artifact::File, gzip};

/// Subcharts are archives within archives, each of which may expand.
const MAX_UNPACKED_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 10;
/// What decides which subcharts are enabled.
const SETTINGS: [&str; 3] = ["Chart.yaml", "requirements.yaml", "values.yaml"];

/// A chart as `.tgz` files.
pub struct Packed {
    pub whole: Vec<u8>,
    /// With no template, if it or a subchart has `crds/`. That gives its CRDs whatever the cluster lacks.
    pub definitions: Option<Vec<u8>>,
}

pub fn pack(files: &[File]) -> Result<Packed, String> {
    // A registry may have the chart's provenance beside it.
    let files = || {
        files.iter().filter_map(|it| {
            Some((
                it.path.as_deref().filter(|it| it.contains('/'))?,
                &*it.bytes,
            ))
        })
    };
    let mut search = Search {
        bytes_left: MAX_UNPACKED_BYTES,
        has_crds: false,
    };
    let definitions = search.without_templates(files(), 0)?;
    Ok(Packed {
        whole: archive(files())?,
        definitions: search.has_crds.then_some(definitions),
    })
}

struct Search {
    bytes_left: usize,
    has_crds: bool,
}

impl Search {
    fn without_templates<'a>(
        &mut self,
        files: impl Iterator<Item = (&'a str, &'a [u8])>,
        depth: usize,
    ) -> Result<Vec<u8>, String> {
        let mut kept = Vec::new();
        for (path, bytes) in files {
            let too_large = || {
                format!(
                    "with its subcharts, the chart has more than {} MiB or {MAX_DEPTH} levels",
                    MAX_UNPACKED_BYTES >> 20
                )
            };
            self.bytes_left = (self
                .bytes_left
                .checked_sub(bytes.len() + path.len())
                .filter(|_| depth <= MAX_DEPTH))
            .ok_or_else(too_large)?;
            let segments: Vec<_> = path.split('/').skip(1).collect();
            let mut own = &segments[..];
            while let ["charts", _, rest @ ..] = own
                && !rest.is_empty()
            {
                own = rest;
            }
            match own {
                ["crds", _, ..] => self.has_crds = true,
                [name] if SETTINGS.contains(name) => {}
                ["charts", name] if name.rsplit('.').next() == Some("tgz") => {
                    let within = unpack(File {
                        path: None,
                        bytes: bytes.into(),
                    })
                    .map_err(|why| format!("{}: {why}", path.escape_debug()))?;
                    let within: Vec<_> = within
                        .iter()
                        .filter_map(|it| Some((it.path.as_deref()?, &*it.bytes)))
                        .collect();
                    kept.push((path, self.without_templates(within.into_iter(), depth + 1)?));
                    continue;
                }
                _ => continue,
            }
            kept.push((path, bytes.into()));
        }
        archive(kept.iter().map(|(path, bytes)| (*path, &**bytes)))
    }
}

fn archive<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> Result<Vec<u8>, String> {
    let (mut tar, failed) = (tar::Builder::new(Vec::new()), |error| {
        format!("cannot pack the chart: {error}")
    });
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, path, bytes).map_err(failed)?;
    }
    Ok(gzip::compress(&tar.into_inner().map_err(failed)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, bytes: &[u8]) -> File {
        File {
            path: Some(path.into()),
            bytes: bytes.into(),
        }
    }

    fn paths(tgz: Vec<u8>) -> Vec<String> {
        let files = unpack(File {
            path: None,
            bytes: tgz,
        })
        .unwrap();
        files.into_iter().filter_map(|it| it.path).collect()
    }

    #[test]
    fn a_subcharts_crds_are_found_and_no_template_is_kept_with_them() {
        let inner =
            archive([("sub/Chart.yaml", &b""[..]), ("sub/crds/a.yaml", b"")].into_iter()).unwrap();
        let mut files = vec![
            file("app.prov", b""),
            file("app/Chart.yaml", b""),
            file("app/templates/crds/a.yaml", b""),
            file("app/charts/b/templates/values.yaml", b""),
        ];
        assert!(pack(&files).unwrap().definitions.is_none());
        files.push(file("app/charts/sub-1.0.0.tgz", &inner));
        let Packed { whole, definitions } = pack(&files).unwrap();
        assert_eq!(paths(whole).len(), 4);
        assert_eq!(
            paths(definitions.unwrap()),
            ["app/Chart.yaml", "app/charts/sub-1.0.0.tgz"]
        );
    }

    #[test]
    fn subcharts_cannot_nest_without_end() {
        let nested = (0..=MAX_DEPTH).fold(Vec::new(), |inner, _| {
            archive([("a/charts/a.tgz", &*inner)].into_iter()).unwrap()
        });
        assert!(pack(&[file("a/charts/a.tgz", &nested)]).is_err_and(|it| it.contains("levels")));
    }
}
