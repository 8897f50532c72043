//! A place in a topic's history, as `--from` and `--to` take it.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use crate::rules::keyspace::parse_duration;

const FORMS: &str = "give earliest, ttl, now, an age (2h), a time (2027-01-02 09:00) or offsets (0:120,1:340)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    Earliest,
    /// As far back as the longest TTL concerned.
    Ttl,
    Latest,
    Age(Duration),
    Time(Timestamp),
    Offsets(Vec<Offset>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offset {
    /// May be left out when one topic is read.
    pub topic: Option<String>,
    pub partition: i32,
    pub offset: i64,
}

impl FromStr for Point {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.to_ascii_lowercase().as_str() {
            "earliest" | "beginning" => return Ok(Self::Earliest),
            "ttl" => return Ok(Self::Ttl),
            "latest" | "now" | "end" => return Ok(Self::Latest),
            _ => {}
        }
        if text.parse::<f64>().is_ok() {
            return Err(format!("a bare number could be an age, a time or an offset; {FORMS}"));
        }
        if let Some(time) = time(text) {
            return Ok(Self::Time(time));
        }
        if text.as_bytes().get(2) == Some(&b':') && text.parse::<Time>().is_ok() {
            return Err(format!(
                "for a time of day add the date (2027-01-02 {text}); for an offset add the topic (TOPIC:{text})"
            ));
        }
        if let Some(offsets) =
            text.split([',', ' ']).filter(|item| !item.is_empty()).map(offset).collect::<Option<Vec<_>>>()
            && !offsets.is_empty()
        {
            return Ok(Self::Offsets(offsets));
        }
        parse_duration(text.trim_end_matches(" ago")).map(Self::Age).map_err(|_| FORMS.to_owned())
    }
}

/// The year comes first, so no date is ambiguous. With no zone, it is UTC.
fn time(text: &str) -> Option<Timestamp> {
    let text = text.to_ascii_uppercase().replacen('/', "-", 2);
    let text = text.replace(" UTC", "Z").replace(" GMT", "Z").replace(" Z", "Z").replace(" +", "+").replace(" -", "-");
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok().filter(|_| !text.contains('['))?).ok();
    text.parse().ok().or_else(in_utc)
}

fn offset(text: &str) -> Option<Offset> {
    let mut fields = text.rsplitn(3, ':');
    let offset = fields.next()?.parse().ok().filter(|offset| *offset >= 0)?;
    let partition = fields.next()?.parse().ok().filter(|partition| *partition >= 0)?;
    Some(Offset { topic: fields.next().map(str::to_owned), partition, offset })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_be_typed_as_people_do() {
        let nine = Point::Time("2027-01-02T09:00:00Z".parse().unwrap());
        for text in [
            "2027-01-02T09:00:00Z",
            "2027-01-02t09:00z",
            "2027-01-02 09:00",
            " 2027/01/02 09:00:00 utc ",
            "2027-01-02T10:00:00+01:00",
            "2027-01-02 04:00 -0500",
            "2027-01-02 09:00:00.000",
        ] {
            assert_eq!(text.parse().as_ref(), Ok(&nine), "{text}");
        }
        assert_eq!("2027-01-02".parse(), Ok(Point::Time("2027-01-02T00:00:00Z".parse().unwrap())));
    }

    #[test]
    fn ages_and_offsets() {
        assert_eq!("2h".parse(), Ok(Point::Age(Duration::from_secs(7200))));
        let offsets = [(None, 0, 12), (Some("a.b".into()), 1, 340)];
        let offsets = offsets.map(|(topic, partition, offset)| Offset { topic, partition, offset });
        assert_eq!("0:12,a.b:1:340".parse(), Ok(Point::Offsets(offsets.into())));
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for text in ["09:00", "10:30:00", "1798880400", "01/02/2027", "2027-13-02", "0:-1", ""] {
            assert!(text.parse::<Point>().is_err(), "{text}");
        }
    }
}
