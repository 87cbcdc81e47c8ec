//! Whether the server can take a write: its memory, its eviction policy, and its fitness to write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis_module::raw;

use super::context::{Caller, Declined};
use super::datatype::APPLY;
use super::{Arg, Ctx, Global, Str, info};
use crate::error::{Error, Result};
use crate::patterns::codec;
use crate::patterns::state::Kind;

/// The setting `pattern.allow-eviction`.
pub static ALLOW_EVICTION: AtomicBool = AtomicBool::new(false);

/// Which keys the server may evict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eviction {
    None,
    KeysWithTtl,
    AnyKey,
}

static EVICTION: Global<Option<Eviction>> = Global::new(None);

impl Eviction {
    /// From the settings alone, so it also holds for a replica once it is promoted.
    pub fn current() -> Self {
        EVICTION.with(|known| *known).unwrap_or_else(Self::reread)
    }

    /// Call after every change of settings.
    pub fn reread() -> Self {
        let setting = |field| info(c"memory", field).unwrap_or_default();
        let eviction = match setting(c"maxmemory_policy") {
            policy if policy == "noeviction" || setting(c"maxmemory") == "0" => Self::None,
            policy if policy.starts_with("volatile") => Self::KeysWithTtl,
            _ => Self::AnyKey,
        };
        EVICTION.with(|known| *known.insert(eviction))
    }

    /// Whether it could evict a key of this kind, and that would break a promise.
    fn endangers(self, kind: Kind) -> bool {
        match kind {
            Kind::RateLimit | Kind::Cache => false,
            Kind::Lock | Kind::Idempotency => self != Self::None,
            Kind::Queue => self == Self::AnyKey,
        }
    }
}

impl Ctx<'_> {
    pub(super) fn admit_key(&self, key: &Str, kind: Kind) -> Result {
        if Eviction::current().endangers(kind) && !ALLOW_EVICTION.load(Relaxed) {
            return Err(Error::new(format_args!(
                "ERR the server's maxmemory-policy could evict this {} key: set maxmemory-policy to noeviction, \
                 or accept the risk with CONFIG SET pattern.allow-eviction yes",
                kind.name()
            )));
        }
        self.check_room(key, || true)
    }

    /// Gives the server's `OOM` error if it is out of memory and the call `adds` something.
    pub fn check_room(&self, key: &Str, adds: impl FnOnce() -> bool) -> Result {
        // The flag is also up while an evicting server is briefly over its limit. The probe has
        // the server's own verdict for this command.
        if self.has_flag(raw::REDISMODULE_CTX_FLAGS_OOM) && adds() { self.probe(c"MEv", key) } else { Ok(()) }
    }

    /// Before a waiter writes, makes the checks that the server skips for a timer: replicas, disk
    /// errors, role and slot.
    ///
    /// Only one waiter writes per timer, and the next is put off. More would be logged as a
    /// transaction, which some servers drop at restart if the default user may not run it.
    pub fn admit_waiter(&self, key: &Str) -> Result {
        let Caller::Waiter(retry) = self.caller else { return Ok(()) };
        if retry.has_written.replace(true) {
            self.declined.set(Some(Declined::PUT_OFF));
            return Err(Error::new("put off"));
        }
        self.probe(c"SEv", key)
    }

    /// Deletes a key from a timer, if the checks of [`Ctx::admit_waiter`] pass.
    pub fn delete(&self, key: &Str) -> Result {
        self.call_with(c"DEL", c"!SEv", &[key.into()]).map(drop)
    }

    /// The probe opens no key, so handles may stay open across it.
    fn probe(&self, format: &std::ffi::CStr, key: &Str) -> Result {
        match self.call_with(APPLY, format, &[key.into(), Arg::Bytes(&codec::probe())]) {
            Ok(_) => Ok(()),
            Err(error) if ["OOM", "NOREPLICAS", "MISCONF", "READONLY"].contains(&error.code()) => Err(error),
            Err(_) => Err(Error::new("TRYAGAIN this node is not serving the key")),
        }
    }
}
