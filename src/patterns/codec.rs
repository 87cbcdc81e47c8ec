//! The one encoding for replication, the AOF and RDB files.
//!
//! A payload is `version, type, postcard(Message), checksum`. The checksum is the low 32 bits of
//! XXH3 over the bytes before it, little-endian.

use postcard::experimental::serialized_size;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::state::{Invalid, State, require};

/// The newest version that this module reads. A payload carries the lowest that reads it.
pub const VERSION: u8 = 2;
pub const TOO_NEW: &str = "its encoding version is newer than this module reads: upgrade the module";

const CHECKSUM: usize = 4;

#[derive(Serialize, Deserialize)]
pub enum Message<E> {
    /// Applies the effect, and deletes the key if that empties it.
    Change(E),
    /// The same, but an emptied key stays until it expires, because the primary has waiters on it.
    ChangeAndKeep(E),
    /// Creates the key if it is missing: the snapshot of a value that was kept empty.
    Touch,
}

/// A payload whose version and checksum are good.
pub struct Envelope<'a> {
    /// The number in its type's profile.
    pub number: u8,
    body: &'a [u8],
}

/// Fills a buffer from its start. Unlike postcard's own, it doesn't call `memcpy` for each number.
struct Writer<'b> {
    buffer: &'b mut [u8],
    len: usize,
}

impl Flavor for Writer<'_> {
    type Output = usize;

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        *self.buffer.get_mut(self.len).ok_or(postcard::Error::SerializeBufferFull)? = byte;
        self.len += 1;
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        const LONGEST_VARINT: usize = 10;
        if bytes.len() <= LONGEST_VARINT {
            return bytes.iter().try_for_each(|&byte| self.try_push(byte));
        }
        let room = self.buffer.get_mut(self.len..self.len + bytes.len());
        room.ok_or(postcard::Error::SerializeBufferFull)?.copy_from_slice(bytes);
        self.len += bytes.len();
        Ok(())
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.len)
    }
}

/// The payload for `message`, written at the start of `buffer`, which grows if it must.
pub fn seal<'b, T: State>(message: &Message<&T::Effect<'_>>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
    let version = match message {
        Message::Change(effect) | Message::ChangeAndKeep(effect) => T::version(effect),
        Message::Touch => 1,
    };
    let content = (version, T::PROFILE.number, message);
    let len = loop {
        let room = buffer.len().saturating_sub(CHECKSUM);
        match postcard::serialize_with_flavor(&content, Writer { buffer: &mut buffer[..room], len: 0 }) {
            Ok(len) => break len,
            Err(_) => *buffer = vec![0; serialized_size(&content).expect("effects can be encoded") + CHECKSUM],
        }
    };
    let (sealed, rest) = buffer.split_at_mut(len);
    rest[..CHECKSUM].copy_from_slice(&checksum(sealed));
    &buffer[..len + CHECKSUM]
}

#[cfg(test)]
pub(super) fn append_checksum(out: &mut Vec<u8>) {
    out.extend(checksum(out));
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

pub fn open(payload: &[u8]) -> Result<Envelope<'_>, Invalid> {
    let Some((sealed @ [version, number, body @ ..], sum)) = payload.split_last_chunk() else {
        return Err(Invalid("it is too short"));
    };
    // First, since a later version is free to check itself differently.
    require(*version <= VERSION, TOO_NEW)?;
    require(*version > 0 && checksum(sealed) == *sum, "it is truncated or altered")?;
    Ok(Envelope { number: *number, body })
}

impl<'a> Envelope<'a> {
    pub fn message<T: State>(&self) -> Result<Message<T::Effect<'a>>, Invalid> {
        require(self.number == T::PROFILE.number, "it belongs to another type")?;
        match postcard::take_from_bytes(self.body) {
            Ok((message, [])) => Ok(message),
            _ => Err(Invalid("it is malformed")),
        }
    }
}

/// Emits the payloads that rebuild `state`: at least one.
pub fn save<T: State>(state: &T, mut emit: impl FnMut(&[u8])) {
    let mut buffer = Vec::new();
    state.snapshot(&mut |effect| emit(seal::<T>(&Message::Change(effect), &mut buffer)));
    if buffer.is_empty() {
        emit(seal::<T>(&Message::Touch, &mut buffer));
    }
}

/// Applies one payload from [`save`], and returns the fence in it.
pub fn load<T: State>(state: &mut T, payload: &[u8]) -> Result<Option<u64>, Invalid> {
    match open(payload)?.message::<T>()? {
        Message::Change(effect) | Message::ChangeAndKeep(effect) => {
            state.apply(&effect)?;
            Ok(T::fence(&effect))
        }
        Message::Touch => Ok(None),
    }
}
