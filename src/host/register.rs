//! Tells the server about the module and its commands, and dispatches calls to them.

use std::any::Any;
use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use redis_module::Context;
use redis_module::raw::{
    self, RedisModuleCommandArg, RedisModuleCommandInfo, RedisModuleCommandInfoVersion, RedisModuleCommandKeySpec,
    RedisModuleCtx, RedisModuleString,
};

use super::context::Caller;
use super::spec::{self, Argument, Begin, Command, Find, KeyFlag, KeySpec};
use super::{Ctx, Handler, OK, Str, guard, server, waiting};
use crate::error::{Error, Result};

/// Valkey's option for modules whose types can move by atomic slot migration.
const HANDLE_ATOMIC_SLOT_MIGRATION: u32 = 1 << 5;
/// The ACL category of every command, on servers that let a module add one.
const CATEGORY: &str = "pattern";

type Entry = unsafe extern "C" fn(*mut RedisModuleCtx, *mut *mut RedisModuleString, c_int) -> c_int;

/// The server passes a command no data of ours, so each needs an entry point of its own.
macro_rules! entries {
    ($($index:literal)*) => { &[$(dispatch::<$index>),*] };
}
const ENTRIES: &[Entry] =
    entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

static HANDLERS: OnceLock<Vec<Handler>> = OnceLock::new();

unsafe extern "C" fn dispatch<const INDEX: usize>(
    raw: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the server passes a context and the command's arguments, which live for this call.
    unsafe { run(INDEX, raw, Str::list(argv, argc)) };
    OK
}

/// # Safety
/// `raw` must be the context of the command whose name and arguments are `argv`.
#[inline(never)]
unsafe fn run(index: usize, raw: *mut RedisModuleCtx, argv: &[Str]) {
    let (Some(&handler), [_, args @ ..]) = (HANDLERS.get().and_then(|handlers| handlers.get(index)), argv) else {
        return;
    };
    // SAFETY: the caller's contract.
    unsafe { Ctx::new(raw, raw, Caller::Client(handler, argv)) }.run(|ctx| handler(ctx, args));
}

/// The first step of loading.
pub fn start(ctx: &Context) -> Result {
    // SAFETY: the module is loading, so the context is live and its options can be set.
    unsafe {
        server::DETACHED.store(api!(RedisModule_GetDetachedThreadSafeContext(ctx.ctx)), Relaxed);
        let offered = raw::RedisModule_GetModuleOptionsAll.map_or(0, |all| all().cast_unsigned());
        let options = raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS
            | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED
            | raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD
            | offered & HANDLE_ATOMIC_SLOT_MIGRATION;
        api!(RedisModule_SetModuleOptions(ctx.ctx, options.cast_signed()));
    }
    guard::log_panics();
    waiting::watch_databases(ctx)
}

/// Registers each handler under its entry in `commands.json`. The two must name the same commands.
pub fn register_commands(ctx: &Context, handlers: &[(&str, Handler)]) -> Result {
    let mut specs = spec::read().map_err(Error::new)?;
    let mut memory = Memory::default();
    // SAFETY: the module is loading, and the server copies the name.
    let has_category =
        unsafe { raw::RedisModule_AddACLCategory.is_some_and(|add| add(ctx.ctx, memory.text(CATEGORY)) == OK) };
    for (index, &(name, _)) in handlers.iter().enumerate() {
        let refused = || Error::new(format_args!("could not register {name}"));
        let (spec, entry) = specs.remove(name).zip(ENTRIES.get(index)).ok_or_else(refused)?;
        create(ctx, &mut memory, name, *entry, &spec, has_category).ok_or_else(refused)?;
    }
    if let Some(name) = specs.keys().next() {
        return Err(Error::new(format_args!("{name} has no handler")));
    }
    HANDLERS
        .set(handlers.iter().map(|&(_, handler)| handler).collect())
        .map_err(|_| Error::new("the module was loaded before"))
}

fn create(
    ctx: &Context,
    memory: &mut Memory,
    name: &str,
    entry: Entry,
    spec: &Command,
    has_category: bool,
) -> Option<()> {
    // Never `getkeys-api`: see `Ctx::require_one_slot`. Nor `getchannels-api`: see `Ctx::may_publish`.
    let flags =
        spec.command_flags.join(" ").to_lowercase().replace("denyoom", "deny-oom").replace("noscript", "deny-script");

    let mut categories = spec.acl_categories.join(" ").to_lowercase();
    categories.extend(has_category.then_some([" ", CATEGORY]).into_iter().flatten());
    let key_specs = spec.key_specs.iter().map(|keys| key_spec(memory, keys)).collect();
    let version = RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<RedisModuleCommandArg>(),
    };
    let tips = spec.command_tips.join(" ").to_lowercase();
    let info = RedisModuleCommandInfo {
        version: &version,
        summary: memory.text(&spec.summary),
        complexity: memory.text(&spec.complexity),
        since: memory.text(&spec.since),
        history: ptr::null_mut(),
        tips: if tips.is_empty() { ptr::null() } else { memory.text(&tips) },
        arity: spec.arity,
        key_specs: memory.list(key_specs),
        args: arguments(memory, &spec.arguments),
    };
    let name = memory.text(&name.to_lowercase());
    // SAFETY: the module is loading. Every pointer is into `memory` or this frame, and the server copies what it keeps.
    unsafe {
        (api!(RedisModule_CreateCommand(ctx.ctx, name, Some(entry), memory.text(&flags), 0, 0, 0)) == OK)
            .then_some(())?;
        let command = api!(RedisModule_GetCommand(ctx.ctx, name));
        let categorised =
            raw::RedisModule_SetCommandACLCategories.is_none_or(|set| set(command, memory.text(&categories)) == OK);
        (categorised && api!(RedisModule_SetCommandInfo(command, &info)) == OK).then_some(())
    }
}

fn key_flags(keys: &KeySpec) -> u32 {
    let bits = keys.flags.iter().map(|flag| match flag {
        KeyFlag::Ro => raw::REDISMODULE_CMD_KEY_RO,
        KeyFlag::Rw => raw::REDISMODULE_CMD_KEY_RW,
        KeyFlag::Access => raw::REDISMODULE_CMD_KEY_ACCESS,
        KeyFlag::Update => raw::REDISMODULE_CMD_KEY_UPDATE,
        KeyFlag::Insert => raw::REDISMODULE_CMD_KEY_INSERT,
        KeyFlag::Delete => raw::REDISMODULE_CMD_KEY_DELETE,
        KeyFlag::NotKey => raw::REDISMODULE_CMD_KEY_NOT_KEY,
    });
    bits.fold(0, |all, bit| all | bit)
}

fn key_spec(memory: &mut Memory, keys: &KeySpec) -> RedisModuleCommandKeySpec {
    // SAFETY: the struct is numbers and pointers.
    let mut spec: RedisModuleCommandKeySpec = unsafe { mem::zeroed() };
    spec.flags = key_flags(keys).into();
    match &keys.begin_search {
        Begin::Index { pos } => {
            spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
            spec.bs.index.pos = (*pos).into();
        }
        Begin::Keyword { keyword, startfrom } => {
            spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_KEYWORD;
            (spec.bs.keyword.keyword, spec.bs.keyword.startfrom) = (memory.text(keyword), (*startfrom).into());
        }
    }
    // Left at zero, the spec means one key.
    if let Find::Keynum {} = keys.find_keys {
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
        (spec.fk.keynum.firstkey, spec.fk.keynum.keystep) = (1, 1);
    }
    spec
}

fn arguments(memory: &mut Memory, list: &[Argument]) -> *mut RedisModuleCommandArg {
    let list = list.iter().map(|argument| {
        let optional = if argument.optional { raw::REDISMODULE_CMD_ARG_OPTIONAL } else { 0 };
        let multiple = if argument.multiple { raw::REDISMODULE_CMD_ARG_MULTIPLE } else { 0 };
        RedisModuleCommandArg {
            name: memory.text(&argument.name),
            type_: argument.kind as _,
            key_spec_index: argument.key_spec_index.unwrap_or(-1),
            token: argument.token.as_ref().map_or(ptr::null(), |token| memory.text(token)),
            flags: (optional | multiple).cast_signed(),
            subargs: arguments(memory, &argument.arguments),
            // SAFETY: the other fields are pointers.
            ..unsafe { mem::zeroed() }
        }
    });
    let list = list.collect();
    memory.list(list)
}

/// Keeps C strings and arrays alive until the server has copied them.
#[derive(Default)]
struct Memory(Vec<Box<dyn Any>>);

impl Memory {
    fn keep<T: 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        let start = items.as_mut_ptr();
        self.0.push(Box::new(items));
        start
    }

    fn text(&mut self, text: &str) -> *const c_char {
        self.keep(CString::new(text).unwrap_or_default().into_bytes_with_nul()).cast()
    }

    /// An array of the API's structs, ended by a zeroed one. Null if there are none.
    fn list<T: Copy + 'static>(&mut self, mut items: Vec<T>) -> *mut T {
        if items.is_empty() {
            return ptr::null_mut();
        }
        // SAFETY: both callers pass C structs of numbers and pointers.
        items.push(unsafe { mem::zeroed() });
        self.keep(items)
    }
}
