//! Reads one file: its documents, the lists in them, and the objects in those.

use std::ops::Range;

use rayon::prelude::*;

use crate::Diagnostic;
use crate::decode::{Decoder, ListType, Output, Reading};
use crate::diagnostic::Finding;
use crate::syntax::{Kind, SyntaxError, Tree, hints, json, split, yaml};

/// Work goes to the threads in pieces of about this many bytes.
const RUN_LEN: usize = 256 << 10;
/// Text that starts like JSON but is not may be flow-style YAML. Past this size it is taken for broken JSON.
const MAX_FLOW_YAML: usize = 8 << 20;

pub(crate) fn read(text: &str, reading: &Reading<'_>) -> Output {
    let documents = split::documents(text);
    let read_one = |decoder: &mut Decoder<'_>, document: &split::Document| {
        if document.after_end {
            let warning =
                Diagnostic::warning("kubectl would not apply what follows `...` without a `---`, so it is not planned");
            let at = split::content_start(text, document.range.clone()).unwrap_or_default();
            decoder.output.findings.push(warning.help("put `---` before it").spanning(at, 1));
        } else if let Err(error) = read_document(decoder, document.range.clone()) {
            decoder.output.findings.push(hints::explain(error, text, document.range.clone()));
        }
    };
    let batches = documents.par_chunks((documents.len() / 16).clamp(1, 256)).map(|batch| {
        let mut decoder = Decoder::new(text, reading);
        batch.iter().for_each(|document| read_one(&mut decoder, document));
        decoder.output
    });
    let mut output = Output::default();
    batches.collect::<Vec<_>>().into_iter().for_each(|batch| output.append(batch));
    output.findings.sort_by_key(|finding| finding.span.start);
    output.findings.dedup();
    drop_repeats_of(hints::TEMPLATE, &mut output.findings);
    output
}

fn drop_repeats_of(message: &str, findings: &mut Vec<Finding>) {
    let mut seen = false;
    findings.retain(|finding| finding.diagnostic.message != message || !std::mem::replace(&mut seen, true));
}

fn read_document(decoder: &mut Decoder<'_>, range: Range<usize>) -> Result<(), SyntaxError> {
    let (text, reading) = (decoder.text, decoder.reading);
    let start = split::content_start(text, range.clone()).unwrap_or(range.start);
    if text[start..].starts_with(['{', '[']) {
        let mut attempt = Decoder::new(text, reading);
        return match read_json(&mut attempt, start..range.end) {
            Ok(()) => {
                decoder.output.append(attempt.output);
                Ok(())
            }
            Err(error) if range.len() > MAX_FLOW_YAML => Err(error),
            Err(error) => read_yaml(decoder, range).map_err(|_| error),
        };
    }
    if range.len() > 2 * RUN_LEN
        && let Some(outputs) = read_yaml_list(text, range.clone(), reading)
    {
        outputs.into_iter().for_each(|output| decoder.output.append(output));
        return Ok(());
    }
    read_yaml(decoder, range)
}

fn read_yaml(decoder: &mut Decoder<'_>, range: Range<usize>) -> Result<(), SyntaxError> {
    let (text, mut tree) = (decoder.text, Tree::new(decoder.text));
    yaml::parse(&mut tree, range.clone())?;
    let damage = || (!text[range.clone()].is_ascii()).then(|| hints::damaged_key(tree.root())).flatten();
    match hints::not_objects(text, range.clone()).or_else(damage) {
        Some(finding) => decoder.output.findings.push(finding),
        None => decoder.document(&tree, &ListType::default()),
    }
    Ok(())
}

/// Reads a large list in parallel. `None` if its parts do not stand alone, as when an alias crosses items.
fn read_yaml_list(text: &str, range: Range<usize>, reading: &Reading<'_>) -> Option<Vec<Output>> {
    let list = split::yaml_list(text, range, RUN_LEN)?;
    let (mut list_type, mut n_kinds) = (ListType::default(), 0);
    for part in [list.head, list.tail] {
        let mut tree = Tree::new(text);
        yaml::parse(&mut tree, part).ok()?;
        let root = tree.root();
        n_kinds += usize::from(!root.peek("kind").is_absent());
        let stands_alone = root.peek("items").is_absent() && tree.duplicates.is_empty() && n_kinds < 2;
        list_type = stands_alone.then(|| ListType::of(root, &list_type))?;
    }
    let read_run = |run: Range<usize>| {
        let (mut decoder, mut tree) = (Decoder::new(text, reading), Tree::new(text));
        yaml::parse(&mut tree, run.clone()).ok()?;
        if !text[run].is_ascii() && hints::damaged_key(tree.root()).is_some() {
            return None;
        }
        decoder.document(&tree, &list_type);
        Some(decoder.output)
    };
    list.runs.into_par_iter().map(read_run).collect()
}

/// Reads JSON values that follow one another.
fn read_json(decoder: &mut Decoder<'_>, mut range: Range<usize>) -> Result<(), SyntaxError> {
    let (text, reading, mut tree) = (decoder.text, decoder.reading, Tree::new(decoder.text));
    while !range.is_empty() {
        let start = range.start;
        range.start = match json::parse(&mut tree, start, range.end, true) {
            Ok(next) => next,
            // Delimiting runs past a missing quote or bracket; a full parse stops at it.
            Err(error) => return json::parse(&mut tree, start, range.end, false).and(Err(error)),
        };
        let root = tree.root();
        let items = if root.kind() == Kind::List { root } else { root.peek("items") };
        let spans: Vec<_> =
            items.items().filter(|item| item.kind() == Kind::Deferred).map(|item| item.span()).collect();
        let list_type = ListType::of(root, &ListType::default());
        decoder.document(&tree, &ListType::default());
        let read_run = |run: &[Range<usize>]| {
            let (mut decoder, mut tree) = (Decoder::new(text, reading), Tree::new(text));
            for span in run {
                json::parse(&mut tree, span.start, span.end, false)?;
                decoder.document(&tree, &list_type);
            }
            Ok(decoder.output)
        };
        let run_len = spans.len().div_ceil(rayon::current_num_threads() * 2).max(64);
        for output in spans.par_chunks(run_len).map(read_run).collect::<Vec<Result<_, SyntaxError>>>() {
            decoder.output.append(output?);
        }
    }
    Ok(())
}
