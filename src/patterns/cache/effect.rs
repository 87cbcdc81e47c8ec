//! The changes to a cache entry. They are its stored format.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::links::Links;
use super::load::Load;
use crate::patterns::lease::{Lease, TokenId};
use crate::patterns::time::Time;

#[derive(Serialize, Deserialize)]
pub struct Value<'a> {
    #[serde(borrow)]
    pub bytes: &'a Bytes,
    pub fresh_until: Time,
    pub usable_until: Time,
    pub load_time: u32,
    pub reach: u8,
}

#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Also forgets what had lapsed by `now`.
    Grant {
        now: Time,
        load: Load,
    },
    Extend(Lease),
    Release(TokenId),
    /// Also voids every token, and ends a pause.
    Store(#[serde(borrow)] Value<'a>),
    /// Voids every token, ends a pause, and leaves the value stale until this time, or drops it for `None`.
    Invalidate(Option<Time>),
    /// `Store`, with tags or a fallback.
    StoreWith {
        value: Value<'a>,
        links: Links,
        fallback_until: Time,
    },
    /// `Release`, after which no token is given before `until`.
    Pause {
        token: Option<TokenId>,
        until: Time,
        has_failed: bool,
    },
    /// `Invalidate(None)` and then `Grant`, for an entry that one of its tags has invalidated.
    Restart(Load),
}

impl<'a> Effect<'a> {
    /// Plain values keep to the first version of the format.
    pub(super) fn store(value: Value<'a>, links: Links, fallback_until: Time) -> Self {
        if links.is_empty() && fallback_until <= value.usable_until {
            return Self::Store(value);
        }
        Self::StoreWith { value, links, fallback_until }
    }
}
