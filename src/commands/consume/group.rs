//! A consumer group, through the server's commands, since the module API has none.

use std::ffi::CStr;

use smallvec::SmallVec;

use crate::commands::topic::TOPICS;
use crate::error::{Error, Result};
use crate::executor::Call;
use crate::host::{Answer, Arg, ENTRY_OVERHEAD, Fields, OwnedAnswer, OwnedStr, Str, Stream};
use crate::patterns::time::Span;
use crate::patterns::topic::{Consumer, Entry, Group, Id, Pending};

/// About what an empty stream with a group takes.
const NEW_STREAM_BYTES: usize = 500;

pub struct NativeGroup<'c> {
    pub call: &'c Call<'c>,
    pub stream: Stream<'c>,
    pub name: &'c Str,
    pub consumer: &'c Str,
    pub dead: Option<&'c Str>,
    pub buried: u64,
    pub redelivered: u64,
}

fn id_in(answer: Option<Answer>) -> Option<Id> {
    Id::parse(answer?.bytes())
}

impl<'c> NativeGroup<'c> {
    fn write(&self, command: &CStr, args: &[Arg]) -> Result<OwnedAnswer<'c>> {
        self.call.may_write(self.stream.name())?;
        self.call.ctx.write(command, args)
    }

    /// The key and the group, as most commands start.
    fn names(&self) -> [Arg<'c>; 2] {
        [self.stream.name().into(), self.name.into()]
    }
}

impl<'c> Group for NativeGroup<'c> {
    type Topic = Stream<'c>;
    type Fields = Fields;
    type Error = Error;

    fn topic(&mut self) -> &mut Stream<'c> {
        &mut self.stream
    }

    fn pending(&mut self, from: Id, to: Id, count: usize) -> Result<Option<Vec<Pending>>> {
        let (from, to) = ((from != Id::ZERO).then(|| from.text()), (to != Id::MAX).then(|| to.text()));
        let (from, to) = (Arg::Bytes(from.as_deref().unwrap_or(b"-")), Arg::Bytes(to.as_deref().unwrap_or(b"+")));
        let [key, group] = self.names();
        let page = match self.call.ctx.call(c"XPENDING", &[key, group, from, to, (count as u64).into()]) {
            Err(error) if error.code() == "NOGROUP" => return Ok(None),
            page => page?,
        };
        let message = |row: Answer| {
            // A message that was given back with XNACK has an idle time of -1.
            let idle = Span(row.item(2)?.number().unwrap_or(u64::MAX));
            Some(Pending { id: id_in(row.item(0))?, idle, deliveries: row.item(3)?.number().unwrap_or(0) })
        };
        Ok(Some(page.get().items().filter_map(message).collect()))
    }

    fn survey(&mut self) -> Result<Vec<(Vec<u8>, Id)>> {
        let groups = self.call.ctx.call(c"XINFO", &["GROUPS".into(), self.stream.name().into()])?;
        let group = |row: Answer| Some((row.field("name")?.bytes().into(), id_in(row.field("last-delivered-id"))?));
        Ok(groups.get().items().filter_map(group).collect())
    }

    fn consumers(&mut self) -> Result<Vec<Consumer>> {
        let [key, group] = self.names();
        let consumers = self.call.ctx.call(c"XINFO", &["CONSUMERS".into(), key, group])?;
        let consumer = |row: Answer| {
            let (pending, idle) = (row.field("pending")?.number()?, Span(row.field("idle")?.number()?));
            Some(Consumer { name: row.field("name")?.bytes().into(), pending, idle })
        };
        Ok(consumers.get().items().filter_map(consumer).collect())
    }

    fn create(&mut self, position: Id) -> Result {
        if self.stream.is_missing() {
            TOPICS.admit(self.call.ctx, self.stream.name(), NEW_STREAM_BYTES)?;
        }
        let [key, group] = self.names();
        self.write(c"XGROUP", &["CREATE".into(), key, group, Arg::Bytes(&position.text()), "MKSTREAM".into()]).map(drop)
    }

    fn move_to(&mut self, position: Id) -> Result {
        let [key, group] = self.names();
        self.write(c"XGROUP", &["SETID".into(), key, group, Arg::Bytes(&position.text())]).map(drop)
    }

    fn deliver_new(&mut self, count: usize) -> Result<Vec<Entry<Fields>>> {
        let ([key, group], consumer, count) = (self.names(), self.consumer.into(), (count as u64).into());
        let args = ["GROUP".into(), group, consumer, "COUNT".into(), count, "STREAMS".into(), key, ">".into()];
        let answer = self.write(c"XREADGROUP", &args)?;
        let entries = answer.get().item(0).and_then(|stream| stream.item(1)).into_iter().flat_map(Answer::items);
        let entry = |item: Answer| {
            let fields = item.item(1)?.items().map(|field| OwnedStr::new(field.bytes())).collect();
            Some(Entry { id: id_in(item.item(0))?, fields })
        };
        let entries: Vec<_> = entries.filter_map(entry).collect();
        entries.last().inspect(|last| self.stream.note_delivered(last.id));
        Ok(entries)
    }

    fn deliver_again(&mut self, id: Id, attempt: u64) -> Result {
        let ([key, group], id) = (self.names(), id.text());
        let (consumer, id) = (self.consumer.into(), Arg::Bytes(&id));
        self.write(
            c"XCLAIM",
            &[key, group, consumer, "0".into(), id, "RETRYCOUNT".into(), attempt.into(), "JUSTID".into()],
        )?;
        self.redelivered += 1;
        Ok(())
    }

    fn acknowledge(&mut self, ids: &[Id]) -> Result {
        if ids.is_empty() {
            return Ok(());
        }
        let ids: SmallVec<[_; 2]> = ids.iter().map(|id| id.text()).collect();
        let args: SmallVec<[_; 4]> = self.names().into_iter().chain(ids.iter().map(|id| Arg::Bytes(id))).collect();
        self.write(c"XACK", &args).map(drop)
    }

    fn bury(&mut self, entry: &Entry<Fields>, attempts: u64) -> Result<bool> {
        let (&Self { call, name, .. }, key) = (&*self, self.stream.name());
        let (id, attempts) = (entry.id.text(), attempts.to_string());
        let origin = [
            ("origin-key", key.bytes()),
            ("origin-id", &id),
            ("origin-group", name.bytes()),
            ("attempts", attempts.as_bytes()),
        ];
        let origin: Vec<_> =
            origin.iter().flat_map(|(name, value)| [name.as_bytes(), value]).map(OwnedStr::new).collect();
        let fields: Vec<&Str> = entry.fields.iter().chain(&origin).map(|field| &**field).collect();
        let bytes = fields.iter().map(|field| field.bytes().len()).sum::<usize>() + ENTRY_OVERHEAD;
        let Some(dead) = self.dead.filter(|dead| TOPICS.admit(call.ctx, dead, bytes).is_ok()) else { return Ok(false) };
        call.may_write(key)?;
        Stream::write(call.ctx, dead)?.append(&fields, None, call.now)?;
        self.buried += 1;
        Ok(true)
    }

    fn remove_consumer(&mut self, name: &[u8]) -> Result {
        let [key, group] = self.names();
        self.write(c"XGROUP", &["DELCONSUMER".into(), key, group, Arg::Bytes(name)]).map(drop)
    }
}
