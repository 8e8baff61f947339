//! The lines that make up most of a dump, such as `name: web`, which can be told at a glance.

/// A line that starts with a plain key and its colon.
pub(super) struct UsualLine {
    pub(super) key_len: usize,
    /// The word that follows the colon and one space, if that is all of the value.
    pub(super) value: Option<Word>,
}

/// A plain value that ends its line.
pub(super) struct Word {
    pub(super) len: usize,
    /// How many spaces the next line starts with.
    pub(super) next_indent: usize,
}

/// Whether each byte is one that has no meaning to YAML within a word.
const IS_PLAIN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'/');
        byte += 1;
    }
    table
};

impl UsualLine {
    /// Looks at the text from a key of the map at `column` on. Anything unusual is left to the parser.
    #[inline]
    pub(super) fn at_start_of(text: &[u8], column: usize) -> Option<Self> {
        let key_len = word_len(text, |byte| IS_PLAIN[usize::from(byte)])?;
        match &text[key_len..] {
            [b':', b'\n', ..] => Some(Self { key_len, value: None }),
            [b':', b' ', rest @ ..] => Some(Self { key_len, value: whole_value(rest, column) }),
            _ => None,
        }
    }
}

#[inline]
fn whole_value(text: &[u8], column: usize) -> Option<Word> {
    let len = word_len(text, |byte| IS_PLAIN[usize::from(byte)] || byte == b':')?;
    let next_line = text[len..].strip_prefix(b"\n").filter(|_| text[len - 1] != b':')?;
    let next_indent = next_line.iter().position(|byte| *byte != b' ')?;
    // A line that is further right, or one after a blank line, may be more of the value.
    (next_indent <= column && IS_PLAIN[usize::from(next_line[next_indent])]).then_some(Word { len, next_indent })
}

#[inline]
fn word_len(text: &[u8], is_in_word: impl Fn(u8) -> bool) -> Option<usize> {
    text.first().filter(|first| first.is_ascii_alphanumeric())?;
    text.iter().position(|byte| !is_in_word(*byte))
}

#[cfg(test)]
mod tests {
    use crate::syntax::{Tree, yaml};

    fn parsed(text: &str) -> Option<serde_json::Value> {
        let mut tree = Tree::new(text);
        yaml::parse(&mut tree, 0..text.len()).ok()?;
        Some(tree.root().to_json())
    }

    /// No line that ends in a carriage return has a value that is told at a glance, nor has a key before a tab.
    #[test]
    fn usual_lines_read_as_they_do_the_long_way() {
        let words =
            ["a", "no", "name", "7", "0x1f", "1.5", "b:c", "d:", "null", "False", "e f", "g #h", "-i", "", "[j]"];
        let mut rng = fastrand::Rng::with_seed(11);
        let mut n_valid = 0;
        for _ in 0..20_000 {
            let mut text = String::new();
            for _ in 0..rng.usize(1..5) {
                let start = ["", "", "", "", "  ", "- ", "\n"][rng.usize(..7)];
                let key = words[rng.usize(..6)];
                let value = words[rng.usize(..words.len())];
                text += &match rng.u8(..8) {
                    0 => format!("{start}{value}\n"),
                    1 | 2 => format!("{start}{key}:\n"),
                    _ => format!("{start}{key}: {value}\n"),
                };
            }
            let the_long_way = parsed(&text.replace('\n', "\r\n").replace(": ", ":\t"));
            assert_eq!(parsed(&text), the_long_way, "{text}");
            n_valid += usize::from(the_long_way.is_some());
        }
        assert!(n_valid > 5000, "{n_valid}");
    }
}
