//! The list of stored types. A new one needs its line here, and nothing else outside its own file.

use super::state::{Profile, State};

/// A type that is in the list.
pub trait Stored: State {
    const KIND: Kind;
}

/// Something to do with a stored type that is only known at run time.
pub trait Visitor {
    type Output;
    fn visit<T: Stored>(self) -> Self::Output;
}

macro_rules! stored_types {
    ($($kind:ident: $type:ty,)*) => {
        /// Names a stored type at run time. `kind as usize` is its position in [`Kind::ALL`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: [Self; [$(Self::$kind),*].len()] = [$(Self::$kind),*];

            pub const fn profile(self) -> &'static Profile {
                match self { $(Self::$kind => &<$type>::PROFILE),* }
            }

            #[inline(always)]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$kind => visitor.visit::<$type>()),* }
            }
        }

        $(impl Stored for $type { const KIND: Kind = Kind::$kind; })*
    };
}

stored_types! {
    RateLimit: super::ratelimit::RateLimit,
    Lock: super::lock::Lock,
    Cache: super::cache::Cache,
    Idempotency: super::idempotency::Record,
    Queue: super::queue::Queue,
    Tag: super::cache::Tag,
}
