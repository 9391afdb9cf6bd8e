//! One fleet for all the tests that only need a namespace of their own.

use tokio::sync::OnceCell;

use super::{Fleet, Member};

/// A hub and two workers over the cluster `shared`, which has garbage collection. Nothing is
/// confined there.
pub async fn shared() -> &'static Fleet {
    static FLEET: OnceCell<Fleet> = OnceCell::const_new();
    FLEET
        .get_or_init(async || {
            let mut fleet = Fleet::over(vec![Member::dedicated("shared").await]);
            fleet.unconfine();
            fleet.launch(&[], 2).await;
            // The collector only knows the CRDs that exist when it starts.
            fleet.members[0].start_controller_manager().await.unwrap();
            fleet
        })
        .await
}
