//! Reads the Prometheus text of a kubelet's `/metrics/resource` as it arrives.
//!
//! Only the figures of containers that were asked for are kept, so no reply takes more memory than an honest one.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Key, Str};

use crate::failure::{Cause, Failure};

/// A node with 1,000 containers sends about 1.5 MiB.
pub(crate) const MAX_REPLY: usize = 8 << 20;
/// The longest names make a line of 500 bytes.
const MAX_LINE: usize = 8 << 10;
/// The year 9000, which dates can still show.
const MAX_MILLIS: u64 = 221_845_392_000_000;

/// The containers that a kubelet may speak for, sorted by pod and name.
pub(crate) type Roster = Arc<[Wanted]>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    pub(crate) pod: Key,
    pub(crate) container: Str,
    pub(crate) uid: Str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reading {
    pub(crate) cpu_seconds: Option<f64>,
    /// When the CPU counter was read.
    pub(crate) at: Option<Duration>,
    pub(crate) bytes: Option<f64>,
    pub(crate) started: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Readings {
    pub(crate) node: Reading,
    pub(crate) roster: Roster,
    /// One for each of the roster.
    pub(crate) containers: Vec<Reading>,
}

pub(crate) struct Parser {
    readings: Readings,
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    n_bytes: usize,
    n_lines: usize,
    has_error_flag: bool,
}

impl Parser {
    pub(crate) fn new(roster: Roster) -> Self {
        let readings =
            Readings { node: Reading::default(), containers: vec![Reading::default(); roster.len()], roster };
        Self { readings, partial: Vec::new(), n_bytes: 0, n_lines: 0, has_error_flag: false }
    }

    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        self.n_bytes += bytes.len();
        check_size(self.n_bytes as u64)?;
        loop {
            let end = memchr::memchr(b'\n', bytes);
            if self.partial.len() + end.unwrap_or(bytes.len()) > MAX_LINE {
                return Err(Cause::Garbage.because(format_args!("line {} is over {MAX_LINE} bytes", self.n_lines + 1)));
            }
            let Some(end) = end else { break };
            if self.partial.is_empty() {
                self.line(&bytes[..end])?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line)?;
            }
            bytes = &bytes[end + 1..];
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Readings, Failure> {
        let last = std::mem::take(&mut self.partial);
        self.line(&last)?;
        let Readings { node, containers, .. } = &self.readings;
        if containers.iter().chain([node]).any(|reading| reading.cpu_seconds.is_some()) {
            return Ok(self.readings);
        }
        Err(Cause::NoUsage.because(if self.has_error_flag { "resource_scrape_error is 1" } else { "no CPU counter" }))
    }

    fn line(&mut self, line: &[u8]) -> Result<(), Failure> {
        self.n_lines += 1;
        let line = line.trim_ascii();
        if matches!(line, [] | [b'#', ..]) || str::from_utf8(line).ok().and_then(|line| self.sample(line)).is_some() {
            return Ok(());
        }
        Err(Cause::Garbage.because(format_args!(
            "line {} is `{}`",
            self.n_lines,
            line[..line.len().min(80)].escape_ascii()
        )))
    }

    /// `None` if the line is not a sample.
    fn sample(&mut self, line: &str) -> Option<()> {
        let (name, rest) = split_name(line)?;
        let set: fn(&mut Reading, f64, Option<Duration>) = match name {
            "node_cpu_usage_seconds_total" | "container_cpu_usage_seconds_total" => {
                |reading, value, at| (reading.cpu_seconds, reading.at) = (Some(value), at)
            }
            "node_memory_working_set_bytes" | "container_memory_working_set_bytes" => {
                |reading, value, _| reading.bytes = Some(value)
            }
            "container_start_time_seconds" => {
                |reading, value, _| reading.started = Duration::try_from_secs_f64(value).ok()
            }
            "resource_scrape_error" | "scrape_error" => {
                self.has_error_flag |= rest.trim_ascii() == "1";
                return Some(());
            }
            _ => return rest.starts_with(['{', ' ', '\t']).then_some(()),
        };
        let (labels, rest) = split_labels(rest)?;
        let mut words = rest.split_ascii_whitespace();
        let value: f64 = words.next()?.parse().ok()?;
        let millis = words.next().map(str::parse::<i64>).transpose().ok()?;
        if words.next().is_some() {
            return None;
        }
        // NaN, or the time zero of Go, is how a kubelet says that it has no figure.
        let at = millis.map(|millis| u64::try_from(millis).ok().filter(|millis| (1..MAX_MILLIS).contains(millis)));
        if (0.0..1e18).contains(&value)
            && at != Some(None)
            && let Some(reading) = self.reading_of(name, &labels)
        {
            set(reading, value, at.flatten().map(Duration::from_millis));
        }
        Some(())
    }

    fn reading_of(&mut self, name: &str, labels: &[Cow<'_, str>; 3]) -> Option<&mut Reading> {
        if name.starts_with("node_") {
            return Some(&mut self.readings.node);
        }
        let labels = labels.each_ref().map(|label| &**label);
        let order = |it: &Wanted| [&*it.pod.namespace, &*it.pod.name, &*it.container].cmp(&labels);
        self.readings.containers.get_mut(self.readings.roster.binary_search_by(order).ok()?)
    }
}

pub(crate) fn check_size(n_bytes: u64) -> Result<(), Failure> {
    if n_bytes > MAX_REPLY as u64 {
        return Err(Cause::TooLarge.because(format_args!("over {} MiB", MAX_REPLY >> 20)));
    }
    Ok(())
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let len = text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && byte != b'_' && byte != b':');
    len.filter(|len| *len > 0).map(|len| text.split_at(len))
}

/// The namespace, pod and container, and what follows the labels.
fn split_labels(text: &str) -> Option<([Cow<'_, str>; 3], &str)> {
    let mut found = <[Cow<'_, str>; 3]>::default();
    let Some(mut rest) = text.trim_ascii_start().strip_prefix('{') else { return Some((found, text)) };
    loop {
        rest = rest.trim_ascii_start();
        if let Some(rest) = rest.strip_prefix('}') {
            return Some((found, rest));
        }
        let (name, after) = split_name(rest)?;
        let (value, after) = split_quoted(after.trim_ascii_start().strip_prefix('=')?.trim_ascii_start())?;
        if let Some(i) = ["namespace", "pod", "container"].iter().position(|it| *it == name) {
            found[i] = value;
        }
        rest = after.trim_ascii_start();
        if !rest.starts_with('}') {
            rest = rest.strip_prefix(',')?;
        }
    }
}

fn split_quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let (mut value, mut rest) = (Cow::Borrowed(""), text.strip_prefix('"')?);
    loop {
        let (plain, after) = rest.split_at(memchr::memchr2(b'"', b'\\', rest.as_bytes())?);
        value += plain;
        value += match after.as_bytes() {
            [b'"', ..] => return Some((value, &after[1..])),
            [_, b'n', ..] => "\n",
            [_, b'"' | b'\\', ..] => &after[1..2],
            _ => return None,
        };
        rest = &after[2..];
    }
}
