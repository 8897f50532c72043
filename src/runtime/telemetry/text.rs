//! The fields of a text log line. Keys, topics and servers' messages end up in them, so nothing in a value may start
//! a line or steer a terminal.

use std::fmt;

use tracing::field::Field;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::Writer;

use crate::runtime::terminal::printable;
use crate::runtime::thread;

/// The one field that keeps its lines, each behind a margin: diagnostics that mark a place in a source file.
const BLOCK_FIELD: &str = "diagnostics";

pub(super) struct Fields;

impl<'w> FormatFields<'w> for Fields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        let (mut line, mut block) = (String::new(), String::new());
        fields.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            BLOCK_FIELD => block = format!("{value:?}"),
            "message" => line.insert_str(0, &format!("{value:?}")),
            // Where a line of the `log` crate came from.
            name if name.starts_with("log.") => {}
            name => line.push_str(&format!(" {name}={value:?}")),
        });
        line.extend(thread::cache().map(|cache| format!(" cache={cache:?}")));
        write!(writer, "{}", printable(line.trim()))?;
        block.lines().try_for_each(|line| write!(writer, "\n    {}", printable(line)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(log: impl FnOnce()) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = tracing_subscriber::fmt().with_ansi(false).without_time().with_target(false).fmt_fields(Fields);
        tracing::subscriber::with_default(lines.with_writer(file.reopen().unwrap()).finish(), log);
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn a_value_cannot_start_a_line_or_steer_the_terminal() {
        let key = "a\r\nERROR forged\u{1b}[2J\u{2028}é";
        let escaped = r"a\r\nERROR forged\x1b[2J\xe2\x80\xa8é";
        assert_eq!(logged(|| tracing::warn!(%key, "saw {key}")), format!(" WARN saw {escaped} key={escaped}\n"));
    }

    #[test]
    fn diagnostics_keep_their_lines_behind_a_margin() {
        let text = logged(|| tracing::error!(diagnostics = %"one\ntwo\u{7}", files = 2, "refused"));
        assert_eq!(text, "ERROR refused files=2\n    one\n    two\\x07\n");
    }
}
