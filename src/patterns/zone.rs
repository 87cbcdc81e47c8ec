//! Time zones. The database is compiled in, so every server agrees and none needs zone files.

use jiff::tz::{TimeZone, TimeZoneDatabase};

/// The zone with this IANA name, in any case.
pub fn find(name: &[u8]) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(str::from_utf8(name).ok()?).ok().filter(|zone| !zone.is_unknown())
}
