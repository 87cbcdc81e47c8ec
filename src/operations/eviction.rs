//! Notices when the server's settings turn eviction on.

use redis_module::Context;
use redis_module_macros::config_changed_event_handler;

use crate::host::{self, Eviction};

#[config_changed_event_handler]
fn settings_changed(_: &Context, names: &[&str]) {
    if !names.iter().any(|name| name.starts_with("maxmemory")) {
        return;
    }
    host::guarded(|| {
        if Eviction::reread() != Eviction::None {
            host::log_warning(
                "eviction is on: the server may now evict held locks and idempotency records, and under an allkeys \
                 policy queues too. New ones are refused unless pattern.allow-eviction is yes. \
                 Set maxmemory-policy to noeviction to keep them safe",
            );
        }
    });
}
