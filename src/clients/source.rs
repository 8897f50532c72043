//! Joins template files into one source file, with only the helpers and imports that it uses.

use std::collections::HashSet;

/// The identifiers in some code, apart from members (`.name`), strings and comments.
fn words(code: &str) -> impl Iterator<Item = &str> {
    let is_comment = |line: &&str| ["#", "//", "/*", "*", "\"\"\""].iter().any(|mark| line.trim().starts_with(mark));
    let outside_strings =
        code.lines().filter(move |line| !is_comment(line)).flat_map(|line| line.split('"').step_by(2));
    let paths = outside_strings.flat_map(|code| code.split(|letter| !is_in_word(letter) && letter != '.'));
    paths.filter_map(|path| path.trim_start_matches("...").split('.').next()).filter(|word| !word.is_empty())
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

pub fn used_words<'a>(codes: &[&'a str]) -> HashSet<&'a str> {
    codes.iter().flat_map(|code| words(code)).collect()
}

/// Splits a template into its `import` lines and the rest.
pub fn split_imports(template: &str) -> (Vec<&str>, String) {
    let is_import =
        |line: &&str| ["import ", "from ", "package ", "export * "].iter().any(|word| line.starts_with(word));
    let (imports, rest): (Vec<&str>, Vec<&str>) = template.lines().partition(is_import);
    (imports, rest.join("\n").trim().to_owned())
}

/// The blocks of `helpers` that `users` need, directly or not. `between` parts the blocks.
pub fn needed_helpers(helpers: &str, between: &str, users: &str) -> String {
    let blocks: Vec<&str> = helpers.split(between).collect();
    let (mut used, mut is_kept) = (used_words(&[users]), vec![false; blocks.len()]);
    while let Some(at) = (0..blocks.len()).find(|at| !is_kept[*at] && defined(blocks[*at]).any(|it| used.contains(it)))
    {
        is_kept[at] = true;
        used.extend(words(blocks[at]));
    }
    let kept = blocks.into_iter().zip(is_kept).filter_map(|(block, is_kept)| is_kept.then_some(block));
    Vec::from_iter(kept).join(between)
}

/// The names of a block's outermost functions and constants.
fn defined(block: &str) -> impl Iterator<Item = &str> {
    let indent = block.len() - block.trim_start().len();
    let outermost = block.lines().filter_map(move |line| line.get(indent..).filter(|it| it.starts_with(is_in_word)));
    outermost.filter_map(|line| words(line.split_once(['(', '='])?.0).last())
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
