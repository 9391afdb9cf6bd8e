//! The API server's audit log: an independent record of who wrote what, and when.

use std::{fs::File, path::Path};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result, error::cannot, files};

pub(crate) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
";

/// A completed request to write, whether it was accepted or refused.
///
/// A text field that does not apply to the request is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    /// Who authenticated.
    pub user: String,
    /// Whom they acted as.
    pub impersonated_user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`. An apply is a `patch`.
    pub verb: String,
    /// The API group, which is empty for the core group.
    pub group: String,
    /// The plural name of the resource, such as `deployments`.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the response.
    pub code: u16,
    /// When the request reached the server.
    pub received: Timestamp,
    /// When the server finished answering.
    pub completed: Timestamp,
    /// The path and query.
    pub uri: String,
}

impl AuditEntry {
    /// Reads an `audit.k8s.io/v1` event.
    fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let event: Value = serde_json::from_slice(json)?;
        let (object, code) = (&event["objectRef"], &event["responseStatus"]["code"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(Self {
            user: text(&event["user"]["username"]),
            impersonated_user: text(&event["impersonatedUser"]["username"]),
            verb: text(&event["verb"]),
            group: text(&object["apiGroup"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            code: u16::deserialize(code).unwrap_or_default(),
            received: Timestamp::deserialize(&event["requestReceivedTimestamp"])?,
            completed: Timestamp::deserialize(&event["stageTimestamp"])?,
            uri: text(&event["requestURI"]),
        })
    }

    /// Whether the server accepted the request.
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Whether the query asked the server to store nothing.
    pub fn is_dry_run(&self) -> bool {
        self.uri.split(['?', '&']).any(|part| part == "dryRun=All")
    }
}

/// Tests poll the log, so each line is parsed only once.
#[derive(Default)]
pub(crate) struct Reader {
    offset: usize,
    entries: Vec<AuditEntry>,
}

impl Reader {
    pub(crate) fn read(&mut self, path: &Path) -> Result<Vec<AuditEntry>> {
        let bytes = files::read(path)?;
        let lines = bytes[self.offset..].split_inclusive(|&byte| byte == b'\n');
        // The server may be in the middle of writing the last line.
        for json in lines.filter(|line| line.ends_with(b"\n")) {
            let entry = AuditEntry::parse(json).map_err(|cause| {
                let (line, path) = (self.entries.len() + 1, path.display());
                Error::caused(
                    format!("line {line} of {path} is not an audit event"),
                    cause,
                )
            })?;
            self.entries.push(entry);
            self.offset += json.len();
        }
        Ok(self.entries.clone())
    }
}

/// Removes the line that a killed server was writing, which its next one would run on from.
pub(crate) fn drop_torn_line(path: &Path) -> Result<()> {
    let bytes = files::read(path)?;
    let last_break = bytes.iter().rposition(|&byte| byte == b'\n');
    let whole = last_break.map_or(0, |end| end as u64 + 1);
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.set_len(whole))
        .map_err(cannot("truncate", path))
}
