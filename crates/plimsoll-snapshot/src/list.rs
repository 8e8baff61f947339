//! All the objects of one kind, as lines of the snapshot.

use plimsoll_client::{Client, Error, Event, Watch};
use plimsoll_manifest::{DIGEST_FIELD, template_digest};
use plimsoll_model::WorkloadKind;
use serde::Deserialize;

use crate::kinds::Kind;

/// For one page, and for the list as a whole.
pub(crate) const MAX_TRIES: u32 = 5;

/// Ordered by namespace, and then by name.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    metadata: Key,
    #[serde(skip)]
    pub(crate) text: Box<str>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    namespace: Option<Box<str>>,
    name: Box<str>,
}

impl Line {
    pub(crate) fn new(kind: &Kind, object: &str) -> serde_json::Result<Self> {
        let mut kept = String::new();
        kind.keep.copy(object, &mut kept)?;
        let Self { metadata, .. } = serde_json::from_str(&kept)?;
        // The items of a list come without their type.
        let mut text = format!(r#"{{"apiVersion":"{}","kind":"{}","#, kind.api_version, kind.name);
        let digest = WorkloadKind::from_name(kind.name).and_then(|_| template_digest(object));
        text.extend(digest.map(|digest| format!(r#""{DIGEST_FIELD}":{digest},"#)));
        text.push_str(&kept[1..]);
        Ok(Self { metadata, text: text.into() })
    }
}

/// Only one page is ever held in full.
pub(crate) async fn list(client: &Client, kind: &Kind) -> Result<Vec<Line>, Error> {
    let (mut watch, mut lines) = (Watch::new(client, &kind.path()), Vec::new());
    let (mut n_starts, mut n_failures, mut outcome) = (0, 0, None);
    loop {
        let handle = |event: Event<'_>| match event {
            Event::Relisting => {
                n_starts += 1;
                lines.clear();
            }
            Event::Applied(object) => match Line::new(kind, object) {
                Ok(line) => {
                    n_failures = 0;
                    lines.push(line);
                }
                Err(error) => outcome = Some(Err(error.into())),
            },
            Event::Synced => _ = outcome.get_or_insert(Ok(())),
            Event::Failed(error) => {
                n_failures += 1;
                let may_pass = error.is_transient() || error.code() == Some(410);
                if !may_pass || n_failures.max(n_starts) >= MAX_TRIES {
                    outcome = Some(Err(error));
                }
            }
            Event::Deleted(_) => {}
        };
        watch.next(handle).await;
        if let Some(outcome) = outcome.take() {
            lines.sort_unstable();
            return outcome.map(|()| lines);
        }
    }
}
