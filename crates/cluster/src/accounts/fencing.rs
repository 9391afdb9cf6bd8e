//! Makes an API server refuse an account, and confirms that it does.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fleetward_model::{Account, ApiError, Cause, NAMESPACE};
use futures::future::join;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Accounts;
use crate::resources::{ACCOUNTS, BINDINGS, TOKEN_REVIEWS};

/// An API server remembers a valid token for 10 s.
const TOKEN_CACHE_TIME: Duration = Duration::from_secs(11);

/// A token of each account that is being deleted, to test whether the cluster still accepts it.
///
/// None can be issued once the account is gone, so they outlive failed attempts and reconnections.
#[derive(Clone, Default)]
pub struct RevocationTokens(Arc<Mutex<BTreeMap<Account, SecretString>>>);

impl Accounts {
    /// Fences the account: returns only once the API server refuses its writes.
    pub async fn revoke(
        &self,
        account: &Account,
        tokens: &RevocationTokens,
    ) -> Result<(), ApiError> {
        let unbind = async {
            self.api
                .delete(&BINDINGS, None, account.as_str(), &Value::Null)
                .await?;
            // A deletion returns before RBAC has heard of it.
            self.await_canary(account, false).await
        };
        let (is_unbound, has_other_grant) = join(unbind, self.has_other_grant(account)).await;
        let is_powerless = match (is_unbound?, has_other_grant) {
            (true, Ok(false)) => !self.may_write_everywhere(account).await?,
            (_, Err(error)) => {
                tracing::warn!(%account, "{error}");
                false
            }
            _ => false,
        };
        if is_powerless {
            self.delete_account(account).await?;
        } else {
            tracing::warn!(%account, "the cluster may allow the account without its binding; waiting for its tokens to be refused");
            self.void_tokens(account, tokens).await?;
        }
        tokens.0.lock().remove(account);
        Ok(())
    }

    async fn delete_account(&self, account: &Account) -> Result<(), ApiError> {
        self.api
            .delete(&ACCOUNTS, Some(NAMESPACE), account.as_str(), &Value::Null)
            .await
    }

    async fn void_tokens(
        &self,
        account: &Account,
        tokens: &RevocationTokens,
    ) -> Result<(), ApiError> {
        if let Some(token) = self.issue_token(account).await? {
            tokens.0.lock().insert(account.clone(), token.secret);
        }
        self.delete_account(account).await?;
        // With none, an earlier hub deleted the account, and only time can be gone by.
        let kept = tokens.0.lock().get(account).cloned();
        if let Some(token) = kept {
            self.await_refusal(account, &token).await?;
        }
        // Each token is cached by itself, and the worker's may have been checked a moment ago.
        sleep(TOKEN_CACHE_TIME).await;
        Ok(())
    }

    async fn await_refusal(&self, account: &Account, token: &SecretString) -> Result<(), ApiError> {
        let review = json!({ "spec": { "token": token.expose_secret() } });
        let deadline = Instant::now() + TOKEN_CACHE_TIME * 2;
        while Instant::now() < deadline {
            // Asking too early would put the token into the cache.
            sleep(Duration::from_millis(250)).await;
            let answer: Value = self.api.create(&TOKEN_REVIEWS, None, &review).await?;
            if answer["status"]["authenticated"] != true {
                return Ok(());
            }
        }
        let cause = Cause::Forbidden(
            "the cluster still accepts its token after its binding and the account were deleted"
                .into(),
        );
        Err(ApiError::new(format!("fence {account}"), cause))
    }
}
