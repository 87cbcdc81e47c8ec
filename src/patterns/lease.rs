//! The lease that locks, cache loads, idempotent work and jobs share.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::time::{Span, Time};

/// The longest token, owner, job id or fingerprint.
pub const MAX_LABEL: usize = 1024;

/// A token as it is stored: its 64-bit XXH3 hash, so that a lease has one small size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenId(#[serde(with = "postcard::fixint::le")] pub u64);

impl TokenId {
    pub fn of(token: &[u8]) -> Self {
        Self(xxh3_64(token))
    }
}

/// A token made by the server: 32 hex digits.
#[derive(Clone, Copy)]
pub struct Token([u8; 32]);

impl Token {
    pub fn new(bits: u128) -> Self {
        let mut text = [0; 32];
        const_hex::encode_to_slice(bits.to_be_bytes(), &mut text).expect("16 bytes are 32 digits");
        Self(text)
    }

    /// The bits that `text` was made from, if it has the form of a token.
    pub fn bits(text: &[u8]) -> Option<u128> {
        let mut bytes = [0; 16];
        const_hex::decode_to_slice(text, &mut bytes).ok()?;
        Some(u128::from_be_bytes(bytes))
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    pub fn id(&self) -> TokenId {
        TokenId::of(&self.0)
    }
}

/// Ordered by deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lease {
    /// The first millisecond at which the lease is over.
    pub until: Time,
    pub token: TokenId,
}

impl Lease {
    pub fn is_live(&self, now: Time) -> bool {
        now < self.until
    }

    pub fn is_held_by(&self, token: TokenId, now: Time) -> bool {
        self.token == token && self.is_live(now)
    }

    pub fn left(&self, now: Time) -> Span {
        self.until.since(now)
    }
}

/// How a lease is given up. The default says that the work failed. Each type ignores what means nothing to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Release<'a> {
    /// The work was not started.
    pub untried: bool,
    /// The work must not be tried again. Never with `untried`.
    pub is_final: bool,
    pub retry_after: Option<Span>,
    /// At most [`MAX_LABEL`] bytes.
    pub reason: Option<&'a [u8]>,
}
