//! Stores a cluster's ledger in a ConfigMap, by compare-and-swap.

use fleetward_model::{ApiError, FleetName, NAMESPACE, Object, Patch, Scope};
use fleetward_sharding::ownership::{Ledger, LedgerError, Version};
use futures::stream::BoxStream;
use serde_json::{Value, json};

use crate::{ApiServer, Change, resources::CONFIG_MAPS};

pub(crate) const NAME: &str = "fleetward-ledger";
const KEY: &str = "ledger.json";

/// Why a ledger could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The ledger is not this hub's to change.
    #[error("ConfigMap {NAMESPACE}/{NAME}: {0}")]
    Refused(#[from] LedgerError),
}

/// Reads the ledger, if there is one.
pub async fn read(
    api: &ApiServer,
    fleet: &FleetName,
) -> Result<Option<(Ledger, Version)>, ReadError> {
    let Some(object) = api.get(&CONFIG_MAPS, Some(NAMESPACE), NAME).await? else {
        return Ok(None);
    };
    let content: Value = object.decode().unwrap_or_default();
    let ledger = Ledger::decode(content["data"][KEY].as_str().unwrap_or_default(), fleet)?;
    Ok(Some((ledger, version(&object))))
}

/// Follows the ledger's metadata.
pub fn watch(api: &ApiServer) -> BoxStream<'static, Change> {
    api.watch(CONFIG_MAPS, Scope::metadata_of(Some(NAMESPACE), NAME))
}

/// Writes the ledger if it is still at the version `over` or, with none, does not exist.
pub async fn write(
    api: &ApiServer,
    ledger: &Ledger,
    over: Option<&Version>,
) -> Result<Version, ApiError> {
    let mut body = json!({ "metadata": { "name": NAME }, "data": { KEY: ledger.encode() } });
    let written = match over {
        // Unlike an apply, a merge patch does not bring back a ledger that was deleted meanwhile.
        Some(Version(version)) => {
            body["metadata"]["resourceVersion"] = version.as_str().into();
            api.patch(&CONFIG_MAPS, Some(NAMESPACE), NAME, Patch::Merge(&body))
                .await?
        }
        None => api.create(&CONFIG_MAPS, Some(NAMESPACE), &body).await?,
    };
    Ok(version(&written))
}

fn version(object: &Object) -> Version {
    Version(object.resource_version().into())
}
