//! Joins template files into one source file, and writes names and strings into it.

use std::collections::HashSet;

/// Splits a template into its `import` lines and the rest.
pub fn split_imports(template: &str) -> (Vec<&str>, String) {
    let is_import =
        |line: &&str| ["import ", "from ", "package ", "export * "].iter().any(|word| line.starts_with(word));
    let (imports, rest): (Vec<&str>, Vec<&str>) = template.lines().partition(is_import);
    (imports, rest.join("\n").trim().to_owned())
}

/// Replaces each marker once. What is put in holds users' text, so it is never searched for another marker.
pub fn fill(template: &str, markers: &[(&str, &str)]) -> String {
    let place = |(marker, text): &(&str, &str)| {
        let start = template.find(marker).expect("the templates have every marker");
        (start, start + marker.len(), (*text).to_owned())
    };
    let mut places: Vec<_> = markers.iter().map(place).collect();
    places.sort();
    let mut filled = template.to_owned();
    places.iter().rev().for_each(|(start, end, text)| filled.replace_range(start..end, text));
    filled
}

/// `open`, the items and `close` on one line if that fits in `width`. If not, each item has a line of its own, with
/// a comma.
pub fn list(open: &str, items: &[String], close: &str, step: usize, width: usize) -> String {
    let line = format!("{open}{}{close}", items.join(", "));
    if line.chars().count() <= width || items.is_empty() {
        return line;
    }
    let margin = &open[..open.len() - open.trim_start().len()];
    let lines: String = items.iter().map(|item| format!("{margin}{:step$}{item},\n", "")).collect();
    format!("{}\n{lines}{margin}{}", open.trim_end(), close.trim_start())
}

/// For the inside of a Python or JavaScript string. What can't be seen is written by `invisible`.
pub fn escaped(text: &str, quote: char, invisible: fn(u32) -> String) -> String {
    let escape = |letter: char| match letter {
        _ if letter == quote || letter == '\\' => format!("\\{letter}"),
        ' '..='~' => letter.to_string(),
        _ if letter.escape_debug().len() == 1 => letter.to_string(),
        _ => invisible(letter.into()),
    };
    text.chars().map(escape).collect()
}

/// Hands out identifiers, none of them twice.
pub struct Names {
    taken: HashSet<String>,
}

impl Names {
    /// `reserved` are words, parted by blanks, that mustn't be given out.
    pub fn new(reserved: &str) -> Self {
        Self { taken: reserved.split_whitespace().map(str::to_owned).collect() }
    }

    /// A name in `snake_case`. It starts with a letter, so it hides none of Python's helpers.
    pub fn snake(&mut self, name: &str, fallback: &str) -> String {
        let plain: String = name.chars().map(|letter| if is_kept(letter) { letter } else { '_' }).collect();
        let mut name = plain.trim_start_matches('_').to_owned();
        if !name.starts_with(char::is_alphabetic) {
            name = format!("{fallback}_{name}");
        }
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// A name in `camelCase`. One that is taken gets a number.
    pub fn camel(&mut self, name: &str, fallback: &str) -> String {
        let mut words: Vec<&str> = name.split(|letter| !is_kept(letter)).filter(|word| !word.is_empty()).collect();
        if !words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) {
            words.insert(0, fallback);
        }
        let capitalised = words[1..].iter().flat_map(|word| {
            word.chars().enumerate().map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        });
        let name: String = words[0].chars().chain(capitalised).collect();
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
        candidates.find(|name| self.taken.insert(name.clone())).expect("numbers don't run out")
    }
}

/// Python folds some other letters into each other, or refuses them.
fn is_kept(letter: char) -> bool {
    letter.is_alphanumeric() && matches!(letter, '0'..='z' | 'À'..='ÿ' | 'Α'..='ω' | 'Ѐ'..='џ' | '一'..='龥')
}
