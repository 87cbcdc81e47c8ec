//! Ordinary streams. An append replicates as the `XADD` that makes it.

use std::ffi::{CStr, c_long};
use std::ptr;

use redis_module::raw::{self, RedisModuleKey, RedisModuleStreamID};
use smallvec::SmallVec;

use super::OK;
use super::call::Answer;
use super::context::Ctx;
use super::global::Global;
use super::key::{Key, KeyType};
use super::string::{OwnedStr, Str};
use crate::error::{Error, Result};
use crate::patterns::scored::outweighs;
use crate::patterns::time::Time;
use crate::patterns::topic::{Entry, History, Id, Memo, Topic, append, digest};

/// About what the server adds to an entry's bytes.
pub const ENTRY_OVERHEAD: usize = 20;

/// By topic, the id that was last appended here.
static APPENDED: Global<Memo<Id, 4096>> = Global::new(Memo::new(Id::ZERO));

/// Names and values in turn.
pub type Fields = SmallVec<[OwnedStr; 2]>;

/// A key that holds a stream or nothing. It is open only during a method, since much that is done to a
/// stream takes a call to the server.
pub struct Stream<'a> {
    ctx: &'a Ctx<'a>,
    name: &'a Str,
    /// Its length when it was found, unless it was missing.
    found: Option<u64>,
}

/// A walk over the entries of an open key, which can't change while it is borrowed.
struct Walk<'k>(*mut RedisModuleKey, std::marker::PhantomData<&'k mut ()>);

impl<'k> Walk<'k> {
    /// Upward from `start`, or downward.
    fn new(key: &'k mut Key, start: Id, is_upward: bool) -> Option<Self> {
        let (start, none) = (&mut RedisModuleStreamID { ms: start.ms, seq: start.seq }, ptr::null_mut());
        // SAFETY: the handle is open or null. The server refuses it unless it has a stream.
        let status = unsafe {
            if is_upward {
                api!(RedisModule_StreamIteratorStart(key.raw, 0, start, none))
            } else {
                let downward = raw::REDISMODULE_STREAM_ITERATOR_REVERSE.cast_signed();
                api!(RedisModule_StreamIteratorStart(key.raw, downward, none, start))
            }
        };
        (status == OK).then(|| Self(key.raw, std::marker::PhantomData))
    }

    fn next_id(&mut self) -> Option<Id> {
        let mut id = RedisModuleStreamID { ms: 0, seq: 0 };
        // SAFETY: the handle has an iterator.
        (unsafe { api!(RedisModule_StreamIteratorNextID(self.0, &mut id, &mut 0)) } == OK)
            .then_some(Id { ms: id.ms, seq: id.seq })
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry<Fields>;

    fn next(&mut self) -> Option<Entry<Fields>> {
        let mut entry = Entry { id: self.next_id()?, fields: Fields::new() };
        let (mut name, mut value) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the iterator is on an entry, and each name and value is a new string.
        unsafe {
            while api!(RedisModule_StreamIteratorNextField(self.0, &mut name, &mut value)) == OK {
                entry.fields.extend([OwnedStr::adopt(name), OwnedStr::adopt(value)]);
            }
        }
        Some(entry)
    }
}

impl Drop for Walk<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle has an iterator.
        unsafe { api!(RedisModule_StreamIteratorStop(self.0)) };
    }
}

impl<'a> Stream<'a> {
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::found_in(Key::read(ctx, name)?)
    }

    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::found_in(Key::write(ctx, name)?)
    }

    fn found_in(key: Key<'a>) -> Result<Self> {
        let key = key.expect(KeyType::Stream)?;
        Ok(Self { ctx: key.ctx, name: key.name, found: (key.key_type() == KeyType::Stream).then(|| key.len()) })
    }

    pub fn name(&self) -> &'a Str {
        self.name
    }

    pub fn is_missing(&self) -> bool {
        self.found.is_none()
    }

    pub fn len(&self) -> u64 {
        self.found.unwrap_or(0)
    }

    /// Announces a change to the stream's groups, which the server's own commands don't.
    pub fn announce(&self, event: &CStr) {
        let (ctx, class) = (self.ctx.raw, raw::REDISMODULE_NOTIFY_STREAM);
        // SAFETY: the context and the name are live.
        unsafe { api!(RedisModule_NotifyKeyspaceEvent(ctx, class, event.as_ptr(), self.name.raw())) };
    }

    fn walk<R>(&self, start: Id, is_upward: bool, read: impl FnOnce(Walk) -> Option<R>) -> Option<R> {
        self.found?;
        read(Walk::new(&mut Key::read(self.ctx, self.name).ok()?, start, is_upward)?)
    }

    /// Whether appending `fields` under this cap leaves fewer entries and no more bytes. A full server takes
    /// such a call, since it is how a user makes room.
    pub fn shrinks(&self, fields: &[&Str], cap: u64) -> bool {
        let (cut, added) =
            ((self.len() + 1).saturating_sub(cap) as usize, fields.iter().map(|field| field.bytes().len()));
        let size = |entry: Entry<Fields>| entry.fields.iter().map(|field| field.bytes().len()).sum();
        cut > 1
            && self.walk(Id::ZERO, true, |walk| Some(outweighs(walk.take(cut).map(size), added.sum()))) == Some(true)
    }

    /// Appends names and values, and keeps the newest `cap` entries.
    pub fn append(mut self, fields: &[&Str], cap: Option<u64>, now: Time) -> Result<Id> {
        let (ctx, name, topic) = (self.ctx, self.name, self.digest());
        let add = |_: &mut Self, id| Key::write(ctx, name).is_ok_and(|mut key| add(&mut key, id, fields, cap));
        let id = append(&mut self, APPENDED.with(ctx, |ids| ids.get(topic)), now, add)?;
        let id =
            id.ok_or_else(|| Error::new("ERR the stream has run out of ids, or the message is too large for it"))?;
        APPENDED.with(ctx, |ids| *ids.entry(topic) = id);
        Ok(id)
    }

    /// To be called with the last id of each delivery, after which that message may be deleted.
    pub fn note_delivered(&self, id: Id) {
        let topic = self.digest();
        APPENDED.with(self.ctx, |ids| {
            let noted = ids.get(topic);
            if noted != Id::ZERO && noted < id {
                *ids.entry(topic) = Id::ZERO;
            }
        });
    }

    /// Stands for the database and the key.
    pub fn digest(&self) -> u64 {
        digest(self.ctx.db() as u64, self.name.bytes())
    }
}

/// False if the server refuses the entry. The key must be open for writing.
fn add(key: &mut Key, id: Id, fields: &[&Str], cap: Option<u64>) -> bool {
    let (ctx, name, text) = (key.ctx.raw, key.name.raw(), id.text());
    let mut fields: SmallVec<[_; 2]> = fields.iter().map(|field| field.raw()).collect();
    let (start, count) = (fields.as_mut_ptr(), fields.len());
    let raw_id = &mut RedisModuleStreamID { ms: id.ms, seq: id.seq };
    // SAFETY: the handle is open, and `start` points to `count` live strings.
    if unsafe { api!(RedisModule_StreamAdd(key.raw, 0, raw_id, start, (count / 2) as c_long)) } != OK {
        return false;
    }
    key.note(raw::REDISMODULE_NOTIFY_STREAM, c"xadd");
    let (command, text, len) = (c"XADD".as_ptr(), text.as_ptr(), text.len());
    // SAFETY: the handle has a stream. `s` takes a live string, `c` a C string, `l` a long long, `b` a
    // pointer and a length, and `v` an array of live strings and its length.
    unsafe {
        if let Some(cap) = cap.filter(|&cap| key.len() > cap).map(u64::cast_signed) {
            api!(RedisModule_StreamTrimByLength(key.raw, 0, cap));
            key.note(raw::REDISMODULE_NOTIFY_STREAM, c"xtrim");
            api!(RedisModule_Replicate(
                ctx,
                command,
                c"sclbv".as_ptr(),
                name,
                c"MAXLEN".as_ptr(),
                cap,
                text,
                len,
                start,
                count
            ));
        } else {
            api!(RedisModule_Replicate(ctx, command, c"sbv".as_ptr(), name, text, len, start, count));
        }
    }
    true
}

impl Topic for Stream<'_> {
    type Fields = Fields;
    type Error = Error;

    fn exists(&mut self) -> bool {
        !self.is_missing()
    }

    fn first(&mut self) -> Option<Id> {
        self.walk(Id::ZERO, true, |mut walk| walk.next_id())
    }

    fn before(&mut self, id: Id) -> Option<Id> {
        self.walk(id.previous()?, false, |mut walk| walk.next_id())
    }

    fn entries(&mut self, from: Id, count: usize) -> Vec<Entry<Fields>> {
        self.walk(from, true, |walk| Some(walk.take(count).collect())).unwrap_or_default()
    }

    fn history(&mut self) -> Result<History> {
        let info = self.ctx.call(c"XINFO", &["STREAM".into(), self.name.into()])?;
        let id = |name| info.get().field(name).and_then(|id| Id::parse(id.bytes())).unwrap_or_default();
        let number = |name| info.get().field(name).and_then(Answer::number);
        let has_removed = number("entries-added") > number("length");
        Ok(History { last: id("last-generated-id"), last_deleted: id("max-deleted-entry-id"), has_removed })
    }
}
