//! Cuts a file at line boundaries into parts that can be parsed apart, and so in parallel.

use std::ops::Range;

pub(crate) struct Document {
    pub(crate) range: Range<usize>,
    /// It follows `...` with no `---`, so kubectl never reads it.
    pub(crate) after_end: bool,
}

/// Each line with its offset, line ending included.
pub(crate) fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let mut at = range.start;
    std::iter::from_fn(move || {
        let (start, rest) = (at, &text.as_bytes()[at..range.end]);
        at += memchr::memchr(b'\n', rest).map_or(rest.len(), |i| i + 1);
        (at > start).then(|| (start, &text[start..at]))
    })
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_ascii_start().bytes().next(), None | Some(b'#'))
}

/// Where the first thing that is not blank, a comment or a directive starts.
pub(crate) fn content_start(text: &str, range: Range<usize>) -> Option<usize> {
    let (at, line) = lines(text, range)
        .find(|(_, line)| !is_blank(line) && !line.starts_with("%YAML") && !line.starts_with("%TAG"))?;
    Some(at + line.len() - line.trim_ascii_start().len())
}

/// The documents that hold anything. The log blocks of `kubectl cluster-info dump` are left out.
pub(crate) fn documents(text: &str) -> Vec<Document> {
    let is_marker = |line: &str, marker| {
        line.strip_prefix(marker)
            .is_some_and(|rest| rest.bytes().next().is_none_or(|it| it.is_ascii_whitespace() || it == b'#'))
    };
    let (mut documents, mut start, mut after_end, mut in_logs) = (Vec::new(), 0, false, false);
    let mut add = |range: Range<usize>, after_end| {
        documents.extend(content_start(text, range.clone()).map(|_| Document { range, after_end }));
    };
    for (at, line) in lines(text, 0..text.len()) {
        if in_logs {
            // A log need not end with a line break.
            (in_logs, start) = (!line.contains("==== END logs for "), at + line.len());
        } else if line.starts_with("==== START logs for ") {
            add(start..at, after_end);
            (in_logs, start, after_end) = (true, at + line.len(), false);
        } else if is_marker(line, "---") || is_marker(line, "...") {
            add(start..at, after_end);
            (start, after_end) = (at + 3, line.starts_with('.'));
        }
    }
    add(start..text.len(), after_end);
    documents
}

/// A list in kubectl's layout: the text before its items, runs of whole items, and the text after them.
pub(crate) struct YamlList {
    pub(crate) head: Range<usize>,
    pub(crate) runs: Vec<Range<usize>>,
    pub(crate) tail: Range<usize>,
}

/// A guess from indentation alone, with runs of about `run_len` bytes. It stands only if every part parses.
pub(crate) fn yaml_list(text: &str, range: Range<usize>, run_len: usize) -> Option<YamlList> {
    let mut lines = lines(text, range.clone()).filter(|(_, line)| !is_blank(line));
    let (head_end, _) = lines.find(|(_, line)| line.trim_ascii_end() == "items:")?;
    let (mut run, first) = lines.next()?;
    let dash = &first[..first.find("- ").filter(|indent| first[..*indent].bytes().all(|byte| byte == b' '))? + 2];
    let (mut runs, mut end) = (Vec::new(), range.end);
    for (at, line) in lines {
        if line.starts_with(dash) && at - run >= run_len {
            runs.push(run..at);
            run = at;
        } else if !line.starts_with([' ', '-']) {
            end = at;
            break;
        }
    }
    runs.push(run..end);
    Some(YamlList { head: range.start..head_end, runs, tail: end..range.end })
}
