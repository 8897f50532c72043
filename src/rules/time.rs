//! Days and instants, in the many spellings that events and cached values have for them.

use std::cmp::Ordering;
use std::ops::Range;

use jiff::civil::{Date, Time, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp};

use super::decimal::{self, split_digits};

/// A number below this counts days since 1970.
const DAYS_BELOW: i64 = 100_000;
/// The years 1980 to 2200. They span less than a factor of 1,000, so a number lands here in one unit at most.
const EPOCH_SECONDS: Range<i64> = 315_532_800..7_289_654_400;

/// From the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    /// The unit of one of Kafka Connect's or Debezium's logical types.
    pub fn of_connect_name(name: &str) -> Option<Self> {
        match name {
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => Some(Self::Days),
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => Some(Self::Millis),
            "io.debezium.time.MicroTimestamp" => Some(Self::Micros),
            "io.debezium.time.NanoTimestamp" => Some(Self::Nanos),
            _ => None,
        }
    }

    /// Many writers drop a fraction's last zeros, so `.5` counts as milliseconds.
    fn of_fraction(digits: usize) -> Self {
        [Self::Seconds, Self::Millis, Self::Micros, Self::Nanos][digits.div_ceil(3).min(3)]
    }

    fn nanos(self) -> i128 {
        [86_400_000_000_000, 1_000_000_000, 1_000_000, 1_000, 1][self as usize]
    }

    /// The ISO day, or the ISO instant in UTC. None if the count is no integer, or beyond the calendar.
    pub fn to_iso(self, count: &str) -> Option<String> {
        Some(match self {
            Self::Days => epoch_day(count.parse().ok()?)?.to_string(),
            _ => Instant::of_count(count, self)?.at.to_string(),
        })
    }
}

/// A point in time, and how precisely it was written.
#[derive(Clone, Copy, Debug)]
pub struct Instant {
    pub at: Timestamp,
    pub precision: TimeUnit,
}

impl Instant {
    /// A time with no offset is in UTC, as Debezium takes it.
    fn of_civil(day: Date, time: Time, offset: Option<Offset>, precision: TimeUnit) -> Option<Self> {
        Some(Self { at: offset.unwrap_or(Offset::UTC).to_timestamp(day.to_datetime(time)).ok()?, precision })
    }

    pub fn of_text(text: &str) -> Option<Self> {
        let (day, time) = split_day(text)?;
        if time.is_empty() {
            return Self::of_civil(day, Time::MIN, None, TimeUnit::Days);
        }
        let fraction = time.split_once(['.', ',']).map_or("", |(_, rest)| split_digits(rest).0);
        let (time, offset) = time_of_day(time)?;
        Self::of_civil(day, time, offset, TimeUnit::of_fraction(fraction.len()))
    }

    /// Jackson's `[2026, 3, 7, 9, 30, 0, 5000]`, which leaves out the zeros at its end.
    pub fn of_list(items: &[&str]) -> Option<Self> {
        let [hour, minute, second, nanos] = [3, 4, 5, 6].map(|at| items.get(at).copied().unwrap_or("0"));
        let time = Time::new(hour.parse().ok()?, minute.parse().ok()?, second.parse().ok()?, nanos.parse().ok()?);
        let digits = format!("{nanos:0>9}").trim_end_matches('0').len();
        let precision = if items.len() == 3 { TimeUnit::Days } else { TimeUnit::of_fraction(digits) };
        Self::of_civil(day_of_list(items)?, time.ok()?, None, precision)
    }

    pub fn of_count(count: &str, unit: TimeUnit) -> Option<Self> {
        let nanos = i128::from(count.parse::<i64>().ok()?) * unit.nanos();
        Some(Self { at: Timestamp::from_nanosecond(nanos).ok()?, precision: unit })
    }

    /// A number with `scale` digits after its point, in the one unit that puts it between 1980 and 2200.
    pub fn of_epoch(digits: i64, scale: i16) -> Option<Self> {
        let may_be_epoch = scale < 0 || digits >= EPOCH_SECONDS.start;
        [0, 3, 6, 9].into_iter().take_while(|_| may_be_epoch).find_map(|unit: i16| {
            let (digits, fraction) = (i128::from(digits), unit + scale);
            let factor = 10i128.checked_pow(fraction.abs_diff(9).into())?;
            let nanos = if fraction <= 9 { digits.checked_mul(factor)? } else { digits / factor };
            let seconds = i64::try_from(nanos / 1_000_000_000).ok().filter(|whole| EPOCH_SECONDS.contains(whole))?;
            let at = Timestamp::new(seconds, (nanos % 1_000_000_000) as i32).ok()?;
            Some(Self { at, precision: TimeUnit::of_fraction(fraction.max(unit) as usize) })
        })
    }

    /// At the coarser of the two precisions.
    pub fn compare(self, other: Self) -> Ordering {
        let unit = self.precision.min(other.precision).nanos();
        self.at.as_nanosecond().div_euclid(unit).cmp(&other.at.as_nanosecond().div_euclid(unit))
    }
}

/// The day that `text` names. Only an instant moves into `zone`; without one, a number is in UTC and text as written.
pub fn day(text: &str, zone: Option<&TimeZone>) -> Option<Date> {
    let in_zone = |at| zone.unwrap_or(&TimeZone::UTC).to_datetime(at).date();
    let day = match split_day(text) {
        Some((day, time)) if zone.is_none() || time.is_empty() => day,
        Some((day, time)) => match time_of_day(time)? {
            (time, Some(offset)) => in_zone(offset.to_timestamp(day.to_datetime(time)).ok()?),
            (_, None) => day,
        },
        None => {
            let (whole, is_whole) = decimal::truncated(text.strip_prefix('+').unwrap_or(text))?;
            match whole.parse().ok()? {
                days @ ..DAYS_BELOW => epoch_day(days).filter(|_| is_whole)?,
                count => in_zone(Instant::of_epoch(count, 0)?.at),
            }
        }
    };
    (day.year() > 0).then_some(day)
}

/// Jackson writes a date as `[2026, 3, 7]`, and a local time with up to four more numbers.
pub fn day_of_list(items: &[&str]) -> Option<Date> {
    let [year, month, day, time @ ..] = items else { return None };
    let is_number = |item: &&str| !item.is_empty() && split_digits(item).1.is_empty();
    let is_date = year.len() == 4 && time.len() <= 4 && items.iter().all(is_number);
    is_date.then(|| Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok())?
}

/// Not by way of a timestamp, which can't reach 9999-12-31, the usual stand-in for "never".
fn epoch_day(days: i64) -> Option<Date> {
    date(1970, 1, 1).checked_add(Span::new().try_days(days).ok()?).ok()
}

/// The day that `text` starts with, and what follows it.
fn split_day(text: &str) -> Option<(Date, &str)> {
    let (year, rest) = split_digits(text);
    let separator = rest.chars().next().filter(|next| matches!(next, '-' | '/'))?;
    let (month, rest) = split_digits(&rest[1..]);
    let (day, rest) = split_digits(rest.strip_prefix(separator)?);
    let time = if rest.is_empty() { rest } else { rest.strip_prefix(['T', 't', ' '])? };
    Some((day_of_list(&[year, month, day])?, time))
}

fn time_of_day(text: &str) -> Option<(Time, Option<Offset>)> {
    // Go and Ruby print a space before the offset, or `UTC` in its place.
    let mut words = text.split_whitespace();
    let (time, offset) = (words.next()?, words.next().map_or("", |word| if word == "UTC" { "Z" } else { word }));
    let written = ["1970-01-01T", time, offset].concat();
    let pieces = Pieces::parse(&written).ok()?;
    Some((pieces.time()?, pieces.to_numeric_offset()))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZoneDatabase;

    use super::*;

    fn day_in(zone: Option<&str>, text: &str) -> Option<String> {
        let zone = zone.map(|name| TimeZoneDatabase::bundled().get(name).unwrap());
        day(text, zone.as_ref()).map(|day| day.to_string())
    }

    #[test]
    fn with_no_zone_a_day_is_as_written_or_in_utc() {
        let texts = ["2026-03-07", "2026-03-07T23:30:00-08:00", "2026-03-07 00:05:00Z", "2026/03/07", "2026/3/7 9:30"];
        let numbers = "20519 20519.0 1772841600 1772927999.999 1.7728776E9 1772927999999 1772841600000000 \
                       1772927999999999999";
        for text in texts.into_iter().chain(numbers.split(' ')) {
            assert_eq!(day_in(None, text).as_deref(), Some("2026-03-07"), "{text}");
        }
        let edges = [("-1", "1969-12-31"), ("315532800", "1980-01-01"), ("7289654399000", "2200-12-31")];
        edges.into_iter().for_each(|(text, expected)| assert_eq!(day_in(None, text).as_deref(), Some(expected)));
        let refused = "2026-02-30 07/03/2026 26/03/07 2026/03-07 2026-03-071 2026-03 0000-01-01 1.5 100000 20260307 \
                       20260307093000 315532799 7289654400 -1772841600 1e50";
        refused.split(' ').for_each(|text| assert_eq!(day_in(None, text), None, "{text}"));
    }

    #[test]
    fn a_zone_moves_only_instants() {
        let instants = [
            "2026-03-07T15:00:00Z",
            "2026-03-07T07:00-08:00[America/Los_Angeles]",
            "2026-03-07 15:00:00.5+00",
            "2026-03-07 15:00:00 +0000 UTC",
            "2026-03-07 15:00:00 UTC",
            "1772895600000",
        ];
        for text in instants {
            assert_eq!(day_in(Some("Asia/Tokyo"), text).as_deref(), Some("2026-03-08"), "{text}");
        }
        for text in ["2026-03-07T14:59:59Z", "2026-03-07", "2026-03-07T23:00:00", "20519"] {
            assert_eq!(day_in(Some("Asia/Tokyo"), text).as_deref(), Some("2026-03-07"), "{text}");
        }
        assert_eq!(day_in(Some("Asia/Tokyo"), "2026-03-07 15:00:00 CST"), None);
        assert_eq!(day_in(Some("Europe/Berlin"), "2026-01-01T22:30:00Z").as_deref(), Some("2026-01-01"));
        assert_eq!(day_in(Some("Europe/Berlin"), "2026-07-01T22:30:00Z").as_deref(), Some("2026-07-02"));
    }

    #[test]
    fn a_list_is_a_day_only_if_it_starts_with_a_year() {
        assert_eq!(day_of_list(&["2026", "3", "7", "9", "30", "0", "5000"]), Some(jiff::civil::date(2026, 3, 7)));
        for items in [&["2026", "3"][..], &["7", "3", "26"], &["2026", "13", "7"], &["2026", "3", "7", "x"]] {
            assert_eq!(day_of_list(items), None, "{items:?}");
        }
    }
}
