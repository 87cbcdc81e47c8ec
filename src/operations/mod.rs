//! What the module does with no command: it follows the server's events, and reports to `INFO`.

pub mod events;
mod metrics;
mod replay;
