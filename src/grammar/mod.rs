//! The grammar of commands. One declaration gives the parser, the struct that it fills, and what
//! the server shows in `COMMAND DOCS`, from which the docs, the random traffic and the clients are checked.

mod args;
mod duration;
mod layout;
mod structure;
mod values;

pub use self::args::{Args, Syntax, is_keyword};
pub use self::duration::{LeaseTime, Pause, Period, PeriodOrZero};
pub use self::layout::lay_out;
pub(crate) use self::structure::grammar;
pub use self::structure::{Flag, OptionSyntax, Options, check_group, describe_group};
pub use self::values::*;
