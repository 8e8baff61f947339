//! Finds phrases in a log, however a console has wrapped them or a logger has quoted them.

use std::ops::Range;

const MOST_QUOTED: usize = 300;

/// A text in lower case, without white space, quotes, colours or the stamps on its lines, and with `/` for any slashes.
pub(super) struct Folded<'a> {
    original: &'a str,
    bytes: Vec<u8>,
    /// Where each line that adds something starts: in `bytes`, in `original`, and its number.
    lines: Vec<[usize; 3]>,
}

impl<'a> Folded<'a> {
    pub(super) fn new(original: &'a str) -> Self {
        let (mut bytes, mut lines, mut at) = (Vec::new(), Vec::new(), 0);
        for (i, line) in original.split_inclusive('\n').enumerate() {
            let start = bytes.len();
            fold(without_stamp(line), &mut bytes);
            lines.extend((bytes.len() > start).then_some([start, at, i + 1]));
            at += line.len();
        }
        Self { original, bytes, lines }
    }

    /// Each place of any of the phrases, which have `|` between them, that is within `reach` of any of those in `near`.
    pub(super) fn find(&self, phrases: &str, near: &str, reach: usize) -> Vec<Range<usize>> {
        let (found, near) = (self.places(phrases), (!near.is_empty()).then_some(near));
        let Some(others) = near.filter(|_| !found.is_empty()).map(|near| self.places(near)) else { return found };
        let with_neighbour = |own: Range<usize>| {
            let next = others.partition_point(|other| other.start < own.start);
            let neighbours = others[next.saturating_sub(1)..].iter().take(2);
            let gap =
                |other: &&Range<usize>| other.start.saturating_sub(own.end).max(own.start.saturating_sub(other.end));
            let other = neighbours.min_by_key(gap).filter(|other| gap(other) <= reach)?;
            Some(own.start.min(other.start)..own.end.max(other.end))
        };
        found.into_iter().filter_map(with_neighbour).collect()
    }

    pub(super) fn after(&self, place: &Range<usize>) -> &[u8] {
        &self.bytes[place.end..]
    }

    fn places(&self, phrases: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for phrase in phrases.split('|') {
            let mut needle = Vec::new();
            fold(phrase, &mut needle);
            places.extend(memchr::memmem::find_iter(&self.bytes, &needle).map(|at| at..at + needle.len()));
        }
        places.sort_by_key(|it| it.start);
        places
    }

    /// The number of the line on which the place starts, and the original text around it.
    pub(super) fn quote(&self, place: &Range<usize>) -> (usize, String) {
        let line = |at: usize| self.lines[self.lines.partition_point(|[start, ..]| *start <= at) - 1];
        let ([folded_start, start, number], [_, last, _]) = (line(place.start), line(place.end - 1));
        let end = self.original[last..].find('\n').map_or(self.original.len(), |i| last + i);
        // Folding only shortens, so the place is at least this far into the line.
        let skipped = (place.start - folded_start).saturating_sub(MOST_QUOTED / 4);
        let from = if end - start > MOST_QUOTED { self.original.floor_char_boundary(start + skipped) } else { start };
        let to = self.original.floor_char_boundary(end.min(from + MOST_QUOTED));
        let words = Vec::from_iter(self.original[from..to].split_whitespace()).join(" ");
        (number, format!("{}{words}{}", if from > start { "..." } else { "" }, if to < end { "..." } else { "" }))
    }
}

/// `kubectl logs --timestamps` and a node's own files start each line with the time, and the latter with its stream.
fn without_stamp(line: &str) -> &str {
    let is_time = |word: &str| matches!(word.as_bytes(), [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]);
    let Some((_, rest)) = line.split_once(' ').filter(|(first, _)| is_time(first)) else { return line };
    ["stdout F", "stderr F", "stdout P", "stderr P"].iter().find_map(|stream| rest.strip_prefix(stream)).unwrap_or(rest)
}

fn fold(text: &str, out: &mut Vec<u8>) {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            0x1b if bytes.peek() == Some(&b'[') => _ = bytes.find(u8::is_ascii_alphabetic),
            b'\\' if matches!(bytes.peek(), Some(b'"' | b'\\')) => {}
            b'\\' | b'/' if out.last() == Some(&b'/') => {}
            b'\\' => out.push(b'/'),
            b'"' | b'\'' | b'`' | b'|' | ..=b' ' | 0x7f.. => {}
            _ => out.push(byte.to_ascii_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PHRASE: &str = r#"type="nat" cannot open C:\k\net.d"#;

    #[test]
    fn a_phrase_is_found_through_wrapping_stamps_quoting_and_colour() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut text = PHRASE.to_owned();
            (0..rng.u8(..3)).for_each(|_| text = serde_json::json!(text).to_string());
            let stamp =
                ["", "2026-01-02T03:04:05.6Z ", "2026-01-02T03:04:05Z stderr F ", "\x1b[31;1m  | "][rng.usize(..4)];
            let cut = loop {
                let cut = rng.usize(2..text.len());
                if !text[..cut].ends_with('\\') {
                    break cut;
                }
            };
            let log = format!("é\n\n{stamp}{}\r\n{stamp}{}", &text[..cut], &text[cut..]);
            let folded = Folded::new(&log);
            let places = folded.find(PHRASE, "", 0);
            assert_eq!(places.len(), 1, "{log}");
            assert!((3..=4).contains(&folded.quote(&places[0]).0), "{log}");
        }
    }

    #[test]
    fn any_text_gives_a_short_quote() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let pieces =
                ["\n", " ", "é", "\\", "\x1b[", "2026-01-02T ", "ab", "cd", "𝄞", "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"];
            let text: String =
                (0..rng.usize(..400)).map(|_| pieces[rng.usize(usize::from(seed % 2 == 0)..pieces.len())]).collect();
            let folded = Folded::new(&text);
            for place in folded.find("ab", "cd", 50) {
                assert!(folded.quote(&place).1.len() <= MOST_QUOTED + 6);
            }
        }
    }

    #[test]
    fn the_second_phrase_must_be_near_on_either_side() {
        let count = |text: &str| Folded::new(text).find("one|two", "three", 4).len();
        assert_eq!(["two xxxx three", "three xxxx one", "one xxxxx three", "one"].map(count), [1, 1, 0, 0]);
    }
}
