//! Runs the server's own commands, for what the module API has no function for.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

use redis_module::raw::{self, RedisModuleCallReply, RedisModuleString};
use redis_module::{CallOptionsBuilder, CallResult};
use smallvec::SmallVec;

use super::context::Ctx;
use super::key::require_none_open;
use super::string::{OwnedStr, Str};
use crate::error::{Error, Result};

/// The name of a command of ours that the server checks as a write, and that does nothing.
const PROBE: &str = "PATTERN.PROBE";

#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Str(&'a Str),
    Bytes(&'a [u8]),
    Number(u64),
}

impl<'a> From<&'a Str> for Arg<'a> {
    fn from(string: &'a Str) -> Self {
        Self::Str(string)
    }
}

impl<'a> From<&'a str> for Arg<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }
}

impl From<u64> for Arg<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

/// A reply in RESP2, or a part of one.
#[derive(Clone, Copy)]
pub struct Answer<'a>(NonNull<RedisModuleCallReply>, PhantomData<&'a ()>);

pub struct OwnedAnswer<'c>(NonNull<RedisModuleCallReply>, PhantomData<&'c Ctx<'c>>);

impl Ctx<'_> {
    /// Runs a command that changes nothing.
    pub fn call(&self, command: &CStr, args: &[Arg<'_>]) -> Result<OwnedAnswer<'_>> {
        self.call_with(command, c"Ev", args)
    }

    /// Runs a command that replicates itself.
    pub fn write(&self, command: &CStr, args: &[Arg<'_>]) -> Result<OwnedAnswer<'_>> {
        self.call_with(command, c"!Ev", args)
    }

    /// Makes the server's checks for a write to `key`, which timers and read commands skip:
    /// replicas, disk errors, role and slot. Keys may be open.
    pub fn check_fit_to_write(&self, key: &Str) -> Result {
        self.probe(CallOptionsBuilder::script_mode, key)
    }

    /// Gives the `OOM` error if the server would for a native write. Keys may be open.
    pub fn check_not_out_of_memory(&self, key: &Str) -> Result {
        self.probe(CallOptionsBuilder::verify_oom, key)
    }

    fn probe(&self, checks: fn(CallOptionsBuilder) -> CallOptionsBuilder, key: &Str) -> Result {
        let options = checks(CallOptionsBuilder::new().errors_as_replies()).build();
        let Err(refusal) = self.wrapped().call_ext::<_, CallResult>(PROBE, &options, &[key.bytes()]) else {
            return Ok(());
        };
        let error = Error::new(String::from_utf8_lossy(refusal.as_bytes()));
        if ["OOM", "NOREPLICAS", "MISCONF", "READONLY"].contains(&error.code()) {
            return Err(error);
        }
        Err(Error::new("TRYAGAIN this node is not serving the key"))
    }

    /// Every key must be closed. `format` is the API's: `!` replicates, `E` asks for errors as
    /// replies, and `v` passes the arguments. These calls are too frequent for the wrapper, which copies each.
    fn call_with(&self, command: &CStr, format: &CStr, args: &[Arg<'_>]) -> Result<OwnedAnswer<'_>> {
        require_none_open(self);
        let mut owned: SmallVec<[OwnedStr; 8]> = SmallVec::new();
        let mut own = |bytes: &[u8]| {
            owned.push(OwnedStr::new(bytes));
            owned[owned.len() - 1].raw()
        };
        let argv: SmallVec<[*mut RedisModuleString; 10]> = (args.iter())
            .map(|arg| match *arg {
                Arg::Str(string) => string.raw(),
                Arg::Bytes(bytes) => own(bytes),
                Arg::Number(number) => own(itoa::Buffer::new().format(number).as_bytes()),
            })
            .collect();
        // SAFETY: `v` takes an array of live strings and its length.
        let reply =
            unsafe { api!(RedisModule_Call(self.raw, command.as_ptr(), format.as_ptr(), argv.as_ptr(), argv.len())) };
        let reply =
            NonNull::new(reply).ok_or_else(|| Error::new(format_args!("ERR the server refused to run {command:?}")))?;
        let reply = OwnedAnswer(reply, PhantomData);
        if reply.get().is(raw::REDISMODULE_REPLY_ERROR) {
            return Err(Error::new(String::from_utf8_lossy(reply.get().bytes())));
        }
        Ok(reply)
    }
}

impl OwnedAnswer<'_> {
    pub fn get(&self) -> Answer<'_> {
        Answer(self.0, PhantomData)
    }
}

impl Drop for OwnedAnswer<'_> {
    fn drop(&mut self) {
        // SAFETY: the reply is ours, and every `Answer` into it has ended.
        unsafe { api!(RedisModule_FreeCallReply(self.0.as_ptr())) }
    }
}

/// An answer of another shape than asked for reads as empty.
impl<'a> Answer<'a> {
    fn is(self, kind: isize) -> bool {
        // SAFETY: the reply lives for `'a`.
        unsafe { api!(RedisModule_CallReplyType(self.0.as_ptr())) as isize == kind }
    }

    pub fn number(self) -> Option<u64> {
        // SAFETY: the reply lives for `'a`. Other shapes give a negative number.
        unsafe { api!(RedisModule_CallReplyInteger(self.0.as_ptr())) }.try_into().ok()
    }

    pub fn bytes(self) -> &'a [u8] {
        let mut len = 0;
        // SAFETY: the reply and its bytes live for `'a`.
        unsafe {
            let start = api!(RedisModule_CallReplyStringPtr(self.0.as_ptr(), &mut len));
            if start.is_null() { &[] } else { slice::from_raw_parts(start.cast(), len) }
        }
    }

    pub fn item(self, index: usize) -> Option<Self> {
        // SAFETY: the reply and its parts live for `'a`. The server checks the shape and the index.
        let item = unsafe { api!(RedisModule_CallReplyArrayElement(self.0.as_ptr(), index)) };
        Some(Self(NonNull::new(item)?, PhantomData))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.item(index))
    }

    /// The value after `name`, in a flat list of names and values.
    pub fn field(self, name: &str) -> Option<Self> {
        self.item(2 * self.items().step_by(2).position(|item| item.bytes() == name.as_bytes())? + 1)
    }
}
