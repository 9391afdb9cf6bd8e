//! What one reconcile has worked out, so that its later decisions need not.

use std::{any::Any, collections::BTreeMap, fmt, sync::Arc};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Memo(Mutex<BTreeMap<String, Arc<dyn Any + Send + Sync>>>);

impl Memo {
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: String,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        let known = self.0.lock().get(&key).cloned();
        known.and_then(|it| it.downcast().ok()).unwrap_or_else(|| {
            let made = Arc::new(make());
            self.0.lock().insert(key, made.clone());
            made
        })
    }
}

/// Its values may be secret.
impl fmt::Debug for Memo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Memo")
    }
}
