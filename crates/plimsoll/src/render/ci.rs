//! Findings for a pull request: as annotations of GitHub Actions, and as a comment in Markdown.

use std::io::{self, Write};

use plimsoll_cluster::Unjudged;

use super::finding::{self, Detail};
use super::{fixes, plain, unjudged, wrapped};
use crate::review::Located;

/// GitHub takes a comment of up to 65,536 characters.
const MOST_FINDINGS: usize = 20;
const MAX_PATCH_BYTES: usize = 2000;
const COMMENT_WIDTH: usize = 100;

/// An answer of `diff` or `check`, as all the formats for pull requests need it.
pub(crate) struct Review<'a> {
    pub(crate) passes: bool,
    /// A sentence of our own, with no text from the input.
    pub(crate) headline: String,
    pub(crate) findings: &'a [Located<'a>],
    pub(crate) notes: Vec<String>,
    pub(crate) unjudged: &'a [Unjudged],
}

/// What breaks and why, and then a line for each fix.
pub(super) fn paragraphs(located: &Located<'_>) -> Vec<String> {
    let fixes = located.finding.fixes.iter().map(|fix| format!("Fix: {}.", fixes::summary(fix)));
    [finding::message(located.finding, Detail::Brief)].into_iter().chain(fixes).collect()
}

/// Writes one workflow command for each finding. Each line of the output is a command, and no text can start another.
pub(crate) fn github(out: &mut dyn Write, review: &Review<'_>) -> io::Result<()> {
    let data = |lines: &[String]| Vec::from_iter(lines.iter().map(|line| plain(line).replace('%', "%25"))).join("%0A");
    let property = |text: &str| data(&[text.into()]).replace(':', "%3A").replace(',', "%2C");
    for located in review.findings {
        let place =
            located.origin.as_ref().map(|origin| format!("file={},line={},", property(&origin.file), origin.line));
        let title = property(&finding::title(located.finding));
        writeln!(out, "::error {}title={title}::{}", place.unwrap_or_default(), data(&paragraphs(located)))?;
    }
    for line in unjudged::lines(review.unjudged) {
        writeln!(out, "::warning title=Not judged::{}", data(&[line]))?;
    }
    writeln!(out, "::notice title=Plimsoll::{}%0A{}", review.headline, data(&review.notes))
}

/// Writes a comment. All that comes from the input is in code blocks, where it can neither link, mention nor format.
pub(crate) fn markdown(out: &mut dyn Write, review: &Review<'_>) -> io::Result<()> {
    let as_lines =
        |paragraphs: Vec<String>| paragraphs.iter().flat_map(|text| wrapped(&plain(text), COMMENT_WIDTH)).collect();
    writeln!(out, "### {} Plimsoll: {}", if review.passes { '✅' } else { '❌' }, review.headline)?;
    for located in review.findings.iter().take(MOST_FINDINGS) {
        let found = located.finding;
        writeln!(out, "\n**{}**, on {}", finding::severity_name(found.severity), finding::check_name(found))?;
        let place = located.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        let heading = finding::name_of(&found.subject) + &place;
        write_block(out, "text", as_lines([vec![heading], paragraphs(located)].concat()))?;
        if let Some(patch) = located.patches.iter().flatten().find(|patch| patch.len() <= MAX_PATCH_BYTES) {
            write_block(out, "diff", patch.lines().map(|line| plain(line).into()).collect())?;
        }
    }
    if review.findings.len() > MOST_FINDINGS {
        writeln!(out, "\nThere are {} more.", review.findings.len() - MOST_FINDINGS)?;
    }
    write_block(out, "text", as_lines(review.notes.clone()))?;
    let mut not_judged = unjudged::lines(review.unjudged);
    not_judged.truncate(MOST_FINDINGS);
    if !not_judged.is_empty() {
        writeln!(out, "\n**Not judged**")?;
        write_block(out, "text", as_lines(not_judged))?;
    }
    Ok(())
}

/// Writes a code block whose fence is longer than any run of backticks in it.
fn write_block(out: &mut dyn Write, language: &str, lines: Vec<String>) -> io::Result<()> {
    let longest_run = lines.iter().flat_map(|line| line.split(|letter| letter != '`')).map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0).max(2) + 1);
    writeln!(out, "\n{fence}{language}\n{}\n{fence}", lines.join("\n"))
}
