//! Mistakes in files, reported as a compiler would.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Renderer, Snippet};
use serde::Serialize;

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// As the user would type it.
    pub name: String,
    pub text: String,
}

/// A byte range in one of the files that were compiled together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The line and column, both from 1.
    pub fn position(self, files: &[SourceFile]) -> (usize, usize) {
        let before = &files[self.file].text[..self.range(files).start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, before[line_start..].chars().count() + 1)
    }

    fn range(self, files: &[SourceFile]) -> Range<usize> {
        let text = &files[self.file].text;
        text.floor_char_boundary(self.start)..text.ceil_char_boundary(self.end.max(self.start))
    }

    /// Only the marked lines are handed to the renderer, whose cost follows the text that it is given.
    fn snippet<'a>(
        self,
        files: &'a [SourceFile],
        kind: AnnotationKind,
        label: Option<&'a str>,
    ) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
        let (file, range) = (&files[self.file], self.range(files));
        let from = file.text[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
        let to = file.text[range.start..].find(['\r', '\n']).map_or(file.text.len(), |length| range.start + length);
        Snippet::source(&file.text[from..to])
            .path(file.name.as_str())
            .line_start(self.position(files).0)
            .annotation(kind.span(range.start - from..range.end.min(to) - from).label(label))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub level: Level,
    /// A lint's name, or the kind of mistake.
    pub code: &'static str,
    pub message: String,
    /// None for a mistake in the environment.
    pub span: Option<Span>,
    /// A second place, and what it has to do with the first.
    pub related: Option<(Span, String)>,
    pub notes: Vec<String>,
    /// The likely fix.
    pub help: Option<String>,
}

/// What is wrong with a piece of text, from a parser that doesn't know where it is written.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    /// The likely fix.
    pub help: String,
}

impl Mistake {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into() }
    }
}

/// Collects diagnostics, so that all of them are reported at once.
#[derive(Default)]
pub struct Problems {
    pub found: Vec<Diagnostic>,
}

impl Problems {
    pub fn add(&mut self, level: Level, code: &'static str, span: Option<Span>, message: String) -> &mut Diagnostic {
        self.found.push_mut(Diagnostic::new(level, code, span, message))
    }

    pub fn error(&mut self, code: &'static str, span: Span, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Level::Error, code, Some(span), message.into())
    }

    /// What was parsed, unless that is a mistake.
    pub fn accept<T>(&mut self, code: &'static str, span: Span, parsed: Result<T, Mistake>) -> Option<T> {
        parsed.map_err(|Mistake { message, help }| _ = self.error(code, span, message).help(help)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.found.iter().any(|problem| problem.level == Level::Error)
    }
}

impl Diagnostic {
    pub fn new(level: Level, code: &'static str, span: Option<Span>, message: impl Into<String>) -> Self {
        Self { level, code, message: message.into(), span, related: None, notes: Vec::new(), help: None }
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    pub fn note(&mut self, note: impl Into<String>) -> &mut Self {
        self.notes.push(note.into());
        self
    }

    pub fn related(&mut self, span: Span, label: impl Into<String>) -> &mut Self {
        self.related = Some((span, label.into()));
        self
    }

    /// For a log.
    pub fn one_line(&self, files: &[SourceFile]) -> String {
        let place = self.span.map(|span| format!("{}:{}: ", files[span.file].name, span.position(files).0));
        format!("{}{} [{}]", place.unwrap_or_default(), self.message, self.code)
    }

    pub fn render(&self, files: &[SourceFile], color: bool) -> String {
        use annotate_snippets::Level as Style;
        let style = if self.level == Level::Error { Style::ERROR } else { Style::WARNING };
        let group = Group::with_title(style.primary_title(&self.message).id(self.code))
            .elements(self.span.map(|span| span.snippet(files, AnnotationKind::Primary, None)))
            .elements(
                self.related.iter().map(|(span, label)| span.snippet(files, AnnotationKind::Context, Some(label))),
            )
            .elements(self.notes.iter().map(|note| Style::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Style::HELP.message(help)));
        if color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}
