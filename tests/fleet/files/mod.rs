//! Files read the same however they were saved, and one that is past a limit is refused.

mod forms;
mod limits;
mod render;

use crate::support::{Fleet, Output, command, run};

/// Starts a hub that ends as soon as it has read these two files, for lack of its kubeconfig.
async fn hub_reading(token: &str, tenants: &str) -> Output {
    let mut hub = command(&["hub", "--join-token-file", token, "--tenants", tenants]);
    hub.args(["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"])
        .args(["--kubeconfig", "/no/such/kubeconfig"]);
    run(hub).await
}

/// A folder with a join token, and no cluster.
fn scratch() -> Fleet {
    Fleet::over(Vec::new())
}
