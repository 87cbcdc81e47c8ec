//! The module floor: a module that does the least that any module's write can do.
//!
//! `BARE.WRITE key` opens the key, creates it with a TTL if it is missing, signals the change,
//! replicates 20 bytes and answers five integers. It parses nothing, decides nothing and stores nothing.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::sync::OnceLock;

/// Anything that the server owns: a context, a key, a string or a type.
type Handle = usize;
type Command = unsafe extern "C" fn(Handle, *const Handle, c_int) -> c_int;

const READ_AND_WRITE: c_int = 3;
const NO_IMPLICIT_SIGNAL_MODIFIED: c_int = 2;

/// Declares the functions of the module API that this module calls, and looks them up.
macro_rules! api {
    ($($field:ident = $name:literal: $type:ty,)*) => {
        struct Api { $($field: $type,)* }

        impl Api {
            unsafe fn find(context: Handle) -> Self {
                // SAFETY: a context starts with the look-up function, and the types below are those of `redismodule.h`.
                unsafe {
                    let look_up = *(context as *const unsafe extern "C" fn(*const c_char, *mut c_void) -> c_int);
                    Self { $($field: {
                        let mut function = MaybeUninit::<$type>::uninit();
                        assert_eq!(look_up(concat!("RedisModule_", $name, "\0").as_ptr().cast(), function.as_mut_ptr().cast()), 0);
                        function.assume_init()
                    },)* }
                }
            }
        }
    };
}

api! {
    name_module = "SetModuleAttribs": unsafe extern "C" fn(Handle, *const c_char, c_int, c_int),
    set_options = "SetModuleOptions": unsafe extern "C" fn(Handle, c_int),
    create_type = "CreateDataType": unsafe extern "C" fn(Handle, *const c_char, c_int, &TypeMethods) -> Handle,
    create_command = "CreateCommand":
        unsafe extern "C" fn(Handle, *const c_char, Command, *const c_char, c_int, c_int, c_int) -> c_int,
    open = "OpenKey": unsafe extern "C" fn(Handle, Handle, c_int) -> Handle,
    close = "CloseKey": unsafe extern "C" fn(Handle),
    value = "ModuleTypeGetValue": unsafe extern "C" fn(Handle) -> *const c_void,
    set_value = "ModuleTypeSetValue": unsafe extern "C" fn(Handle, Handle, *const c_void) -> c_int,
    set_expire = "SetExpire": unsafe extern "C" fn(Handle, i64) -> c_int,
    signal = "SignalModifiedKey": unsafe extern "C" fn(Handle, Handle) -> c_int,
    replicate = "Replicate": unsafe extern "C" fn(Handle, *const c_char, *const c_char, ...) -> c_int,
    reply_array = "ReplyWithArray": unsafe extern "C" fn(Handle, c_long) -> c_int,
    reply_integer = "ReplyWithLongLong": unsafe extern "C" fn(Handle, i64) -> c_int,
}

/// Version 1 of `RedisModuleTypeMethods`. A value is a dangling pointer, so there is nothing to save or free.
#[repr(C)]
struct TypeMethods {
    version: u64,
    load: extern "C" fn(Handle, c_int) -> *const c_void,
    save: extern "C" fn(Handle, Handle),
    rewrite: extern "C" fn(Handle, Handle, Handle),
    usage_and_digest: [usize; 2],
    free: extern "C" fn(Handle),
}

extern "C" fn load(_: Handle, _: c_int) -> *const c_void {
    ptr::dangling()
}
extern "C" fn save(_: Handle, _: Handle) {}
extern "C" fn rewrite(_: Handle, _: Handle, _: Handle) {}
extern "C" fn free(_: Handle) {}

static LOADED: OnceLock<(Api, Handle)> = OnceLock::new();

unsafe extern "C" fn write(context: Handle, arguments: *const Handle, count: c_int) -> c_int {
    let Some((api, data_type)) = LOADED.get().filter(|_| count > 1) else { return 1 };
    let effect = [0_u8; 20];
    // SAFETY: the server gave a live context and at least two arguments, and the key is closed once.
    unsafe {
        let name = *arguments.add(1);
        let key = (api.open)(context, name, READ_AND_WRITE);
        if (api.value)(key).is_null() {
            (api.set_value)(key, *data_type, ptr::dangling());
            (api.set_expire)(key, 60_000);
        }
        (api.close)(key);
        (api.signal)(context, name);
        (api.replicate)(context, c"BARE.WRITE".as_ptr(), c"sb".as_ptr(), name, &effect, mem::size_of_val(&effect));
        (api.reply_array)(context, 5);
        for number in [1, 99, 0, 60_000, 0] {
            (api.reply_integer)(context, number);
        }
    }
    0
}

#[unsafe(export_name = "RedisModule_OnLoad")]
unsafe extern "C" fn on_load(context: Handle) -> c_int {
    let methods = TypeMethods { version: 1, load, save, rewrite, usage_and_digest: [0; 2], free };
    // SAFETY: the server is loading this module, with this context.
    unsafe {
        let api = Api::find(context);
        (api.name_module)(context, c"bare".as_ptr(), 1, 1);
        (api.set_options)(context, NO_IMPLICIT_SIGNAL_MODIFIED);
        let data_type = (api.create_type)(context, c"bare-type".as_ptr(), 0, &methods);
        let (api, _) = LOADED.get_or_init(|| (api, data_type));
        (api.create_command)(context, c"bare.write".as_ptr(), write, c"write fast".as_ptr(), 1, 1, 1)
    }
}
