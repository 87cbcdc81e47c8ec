//! Ordinary streams.

use std::ffi::CStr;
use std::ptr;

use redis_module::raw::{self, RedisModuleStreamID};

use super::context::Ctx;
use super::key::{Key, KeyType};
use super::string::{OwnedStr, Str};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    /// Reads `ms-seq`, or `ms` alone.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (ms, seq) = text.split_once('-').unwrap_or((text, "0"));
        Some(Self { ms: ms.parse().ok()?, seq: seq.parse().ok()? })
    }

    pub fn next(self) -> Option<Self> {
        match self.seq.checked_add(1) {
            Some(seq) => Some(Self { seq, ..self }),
            None => Some(Self { ms: self.ms.checked_add(1)?, seq: 0 }),
        }
    }

    pub fn text(self) -> IdText {
        let mut text = IdText::new();
        text.extend_from_slice(itoa::Buffer::new().format(self.ms).as_bytes());
        text.push(b'-');
        text.extend_from_slice(itoa::Buffer::new().format(self.seq).as_bytes());
        text
    }
}

pub type IdText = smallvec::SmallVec<[u8; 48]>;

pub struct Entry {
    pub id: StreamId,
    /// Names and values in turn.
    pub fields: smallvec::SmallVec<[OwnedStr; 2]>,
}

pub struct Stream<'a>(Key<'a>);

impl Ctx<'_> {
    /// Announces a change to a stream's groups, which the server's own commands don't.
    pub fn notify_stream(&self, key: &Str, event: &CStr) {
        // SAFETY: the context and the name are live.
        unsafe {
            api!(RedisModule_NotifyKeyspaceEvent(self.raw, raw::REDISMODULE_NOTIFY_STREAM, event.as_ptr(), key.raw()))
        };
    }
}

impl<'a> Stream<'a> {
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::read(ctx, name)?.expect(KeyType::Stream).map(Self)
    }

    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::write(ctx, name)?.expect(KeyType::Stream).map(Self)
    }

    pub fn exists(&self) -> bool {
        self.0.key_type() != KeyType::Missing
    }

    /// Appends one field and keeps the newest `cap` entries, replicated as one `XADD`.
    pub fn append(&mut self, cap: u64, field: &Str, value: &Str) -> Result<IdText> {
        let (ctx, key, name) = (self.0.ctx.raw, self.0.raw, self.0.name.raw());
        let (mut id, mut pair) = (RedisModuleStreamID { ms: 0, seq: 0 }, [field.raw(), value.raw()]);
        let auto_id = raw::REDISMODULE_STREAM_ADD_AUTOID.cast_signed();
        // SAFETY: the handle is open for writing, and `pair` is one field and its value.
        if unsafe { api!(RedisModule_StreamAdd(key, auto_id, &mut id, pair.as_mut_ptr(), 1)) } != super::OK {
            return Err(Error::new("ERR the stream has run out of ids, or the message is too large for it"));
        }
        self.0.note(raw::REDISMODULE_NOTIFY_STREAM, c"xadd");
        let (id, cap) = (StreamId { ms: id.ms, seq: id.seq }.text(), cap.cast_signed());
        // SAFETY: the handle is open for writing. `s` takes a live string, `c` a C string, `l` a
        // long long, and `b` a pointer and a length.
        unsafe {
            let (command, [field, value]) = (c"XADD".as_ptr(), pair);
            if api!(RedisModule_StreamTrimByLength(key, 0, cap)) > 0 {
                self.0.note(raw::REDISMODULE_NOTIFY_STREAM, c"xtrim");
            }
            let (format, maxlen) = (c"sclbss".as_ptr(), c"MAXLEN".as_ptr());
            api!(RedisModule_Replicate(ctx, command, format, name, maxlen, cap, id.as_ptr(), id.len(), field, value));
        }
        Ok(id)
    }

    pub fn first_id(&mut self) -> Option<StreamId> {
        self.read_entries(StreamId::default(), 1, false).first().map(|entry| entry.id)
    }

    /// Up to `count` entries whose ids are `from` or later.
    pub fn entries(&mut self, from: StreamId, count: usize) -> Vec<Entry> {
        self.read_entries(from, count, true)
    }

    fn read_entries(&mut self, from: StreamId, count: usize, with_fields: bool) -> Vec<Entry> {
        let (key, mut entries) = (self.0.raw, Vec::new());
        let (mut id, mut len) = (RedisModuleStreamID { ms: from.ms, seq: from.seq }, 0);
        // SAFETY: the handle is open or null, which the server refuses. Nothing changes the stream
        // before the iterator is stopped, and each field and value is a new string.
        unsafe {
            if api!(RedisModule_StreamIteratorStart(key, 0, &mut id, ptr::null_mut())) != super::OK {
                return entries;
            }
            while entries.len() < count && api!(RedisModule_StreamIteratorNextID(key, &mut id, &mut len)) == super::OK {
                let mut entry = Entry { id: StreamId { ms: id.ms, seq: id.seq }, fields: smallvec::SmallVec::new() };
                let (mut field, mut value) = (ptr::null_mut(), ptr::null_mut());
                while with_fields && api!(RedisModule_StreamIteratorNextField(key, &mut field, &mut value)) == super::OK
                {
                    entry.fields.extend([OwnedStr::adopt(field), OwnedStr::adopt(value)]);
                }
                entries.push(entry);
            }
            api!(RedisModule_StreamIteratorStop(key));
        }
        entries
    }
}
