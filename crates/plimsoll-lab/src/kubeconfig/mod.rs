//! Writes a lab's kubeconfig, and adds it to the user's and takes it out again.

mod file;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::pki;
use file::{Lock, Owner};
use value::{Format, Value};

const CLUSTERS: &str = "clusters";
const CONTEXTS: &str = "contexts";
const LISTS: [&str; 3] = [CLUSTERS, CONTEXTS, "users"];
const CURRENT: &str = "current-context";
/// A lab's context lists those that were current before it, the latest first, in an extension of this name. The
/// user's own then comes back in whatever order several labs go down.
const EXTENSION: &str = "plimsoll";
const EARLIER: &str = "earlier-contexts";

/// What [`merge`] did to a file.
#[derive(Serialize, Deserialize, Clone, Debug)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Merged {
    /// Absolute.
    pub(crate) path: PathBuf,
    context: String,
    server: String,
    /// The latest first.
    earlier_contexts: Vec<String>,
    /// The one that was current, if another of the files in KUBECONFIG defines it.
    foreign_context: Option<String>,
    /// By list, the user's entries that had our name. They may hold credentials.
    displaced: BTreeMap<String, Value>,
    created: bool,
}

/// A whole kubeconfig with embedded certificates. Its cluster, user and context are all named `context`.
pub(crate) fn render(context: &str, server: &str, ca_pem: &str, user: &pki::Identity) -> Result<String> {
    let data = |pem: &str| Value::Text(BASE64_STANDARD.encode(pem));
    let cluster = Value::map([("server", server.into()), ("certificate-authority-data", data(ca_pem))]);
    let user = Value::map([("client-certificate-data", data(&user.certificate)), ("client-key-data", data(&user.key))]);
    let both = Value::map([("cluster", context.into()), ("user", context.into())]);
    let mut config = blank();
    for (list, (field, body)) in LISTS.into_iter().zip([("cluster", cluster), ("context", both), ("user", user)]) {
        config.set(list, Value::List(vec![Value::map([("name", context.into()), (field, body)])]));
    }
    config.set(CURRENT, context.into());
    config.write(Format::Yaml)
}

/// Fails now if [`merge`] could not use this path. It changes nothing.
pub(crate) fn check(path: &Path) -> Result<()> {
    let check = || {
        let path = std::path::absolute(path)?;
        let (config, format) = load(&path)?.unwrap_or_else(|| (blank(), Format::Yaml));
        config.write(format)?;
        file::check_writable(&path)?;
        Lock::wait_until_free(&path)
    };
    check().with_context(|| unusable(path))
}

/// Adds the entries of `ours`, which is from [`render`], to the file, and makes its context the current one.
pub(crate) fn merge(path: &Path, ours: &str) -> Result<Merged> {
    merge_as(path, ours, Owner::behind_sudo()).with_context(|| unusable(path))
}

fn unusable(path: &Path) -> String {
    format!("cannot use {} as a kubeconfig (mend it, or name another file in KUBECONFIG)", path.display())
}

/// `owner` gets whatever has to be made.
fn merge_as(path: &Path, ours: &str, owner: Option<Owner>) -> Result<Merged> {
    let (path, (ours, _)) = (std::path::absolute(path)?, Value::read(ours)?);
    let context = ours.get(CURRENT).text();
    let server = server_of(&ours, context).context("the lab's own kubeconfig has no cluster")?;
    file::check_writable(&path)?;
    file::create_parents(&path, owner)?;
    let _lock = Lock::take(&path)?;
    let found = load(&path)?;
    let created = found.is_none();
    let (mut config, format) = found.unwrap_or_else(|| (blank(), Format::Yaml));

    let (earlier_contexts, is_repeat) = (history(&config), server_of(&config, context) == Some(server));
    let foreign_context = earlier_contexts.first().filter(|it| config.get(CONTEXTS).named(it).is_empty()).cloned();
    let mut displaced = BTreeMap::new();
    for list in LISTS {
        let mut entry = ours.get(list).named(context).clone();
        if list == CONTEXTS && !earlier_contexts.is_empty() {
            let names = Value::List(earlier_contexts.iter().map(|name| name.as_str().into()).collect());
            let extension = Value::map([("name", EXTENSION.into()), ("extension", Value::map([(EARLIER, names)]))]);
            let mut body = entry.get("context").clone();
            body.set("extensions", Value::List(vec![extension]));
            entry.set("context", body);
        }
        let old = replace(&mut config, list, context, Some(entry));
        displaced.extend(old.filter(|_| !is_repeat).map(|old| (list.to_owned(), old)));
    }
    config.set(CURRENT, context.into());
    file::replace(&path, &config.write(format)?, owner)?;
    Ok(Merged {
        path,
        context: context.into(),
        server: server.into(),
        earlier_contexts,
        foreign_context,
        displaced,
        created,
    })
}

impl Merged {
    /// Takes our entries out if they still point at our server, and puts back what they displaced. A file that we made
    /// goes too, unless something else is in it.
    pub(crate) fn undo(&self) -> Result<()> {
        self.take_out().with_context(|| {
            let Self { context, path, .. } = self;
            format!("cannot take {context} out of {} (remove its cluster, context and user by hand)", path.display())
        })
    }

    fn take_out(&self) -> Result<()> {
        if !self.path.try_exists()? {
            return Ok(());
        }
        let _lock = Lock::take(&self.path)?;
        let is_ours = |config: &Value| server_of(config, &self.context) == Some(&self.server);
        let Some((mut config, format)) = load(&self.path)?.filter(|(config, _)| is_ours(config)) else { return Ok(()) };
        for list in LISTS {
            replace(&mut config, list, &self.context, self.displaced.get(list).cloned());
        }
        if config.get(CURRENT).text() == self.context {
            let exists = |name: &&String| !config.get(CONTEXTS).named(name).is_empty();
            let earlier = self.earlier_contexts.iter().find(exists).or(self.foreign_context.as_ref());
            config.set(CURRENT, earlier.map_or("", String::as_str).into());
        }
        let holds_nothing = config.pairs().all(|(key, it)| it.is_empty() || matches!(key, "apiVersion" | "kind"));
        if self.created && holds_nothing {
            return file::remove(&self.path);
        }
        file::check_writable(&self.path)?;
        file::replace(&self.path, &config.write(format)?, None)
    }
}

fn blank() -> Value {
    Value::map([("apiVersion", "v1".into()), ("kind", "Config".into())])
}

/// `None` if there is no such file.
fn load(path: &Path) -> Result<Option<(Value, Format)>> {
    let Some(text) = file::read(path)? else { return Ok(None) };
    let (config, format) = match Value::read(&text)? {
        (Value::Null, format) => (blank(), format),
        (config @ Value::Map(_), format) => (config, format),
        _ => bail!("it is not a kubeconfig: it is not a map"),
    };
    let kind = config.get("kind").text();
    let has_known = config.pairs().any(|(key, _)| LISTS.contains(&key) || matches!(key, CURRENT | "preferences"));
    let is_bare = config.pairs().all(|(key, _)| key == "apiVersion");
    ensure!(kind == "Config" || kind.is_empty() && (has_known || is_bare), "it is not a kubeconfig: no `kind: Config`");
    for list in LISTS {
        ensure!(matches!(config.get(list), Value::Null | Value::List(_)), "its `{list}` is not a list");
    }
    Ok(Some((config, format)))
}

fn server_of<'a>(config: &'a Value, cluster: &str) -> Option<&'a str> {
    Some(config.get(CLUSTERS).named(cluster).get("cluster").get("server").text()).filter(|it| !it.is_empty())
}

/// The current context, and those before it if it is a lab's.
fn history(config: &Value) -> Vec<String> {
    let current = config.get(CURRENT).text();
    let extension = config.get(CONTEXTS).named(current).get("context").get("extensions").named(EXTENSION);
    let mut names: Vec<String> = Vec::new();
    for name in [current].into_iter().chain(extension.get("extension").get(EARLIER).items().iter().map(Value::text)) {
        if !name.is_empty() && !names.iter().any(|it| it == name) {
            names.push(name.into());
        }
    }
    names
}

/// Puts `entry` in the place of the list's entry of this name, and returns that one.
fn replace(config: &mut Value, list: &str, name: &str, entry: Option<Value>) -> Option<Value> {
    let mut entries = config.get(list).items().to_vec();
    let place = entries.iter().position(|it| it.get("name").text() == name);
    let old = entries.splice(place.map_or(entries.len()..entries.len(), |i| i..i + 1), entry).next();
    config.set(list, Value::List(entries));
    old
}
