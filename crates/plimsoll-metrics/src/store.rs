//! What is known of every node and pod, and whose turn it is to be scraped.
//!
//! Hand it objects, call `poll_scrape` at `poll_timeout`, and report each scrape to `handle_outcome`. Times are since the
//! Unix epoch, and never go back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Key, Node, Object, Phase, Pod, Str};

use crate::failure::Failure;
use crate::host::{Host, Resident, Turn};
use crate::pace::Span;
use crate::series::Usage;
use crate::text::{Readings, Roster};
use crate::{Address, Scraping};

/// A sample is served for two periods and this, which is a real kubelet's longest cycle.
const GRACE: Duration = Duration::from_secs(30);
const MAX_WARMING: Duration = Duration::from_secs(40);
/// One failure may be chance.
const FAILURES_UNTIL_SUSPECT: u32 = 2;

pub(crate) struct Store {
    settings: Scraping,
    hosts: HashMap<Str, Host>,
    /// The node of each running pod.
    placements: BTreeMap<Key, Str>,
    queue: BTreeSet<(Duration, Str)>,
    news: Vec<Key>,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Starting,
    /// Until this time at most.
    Warming(Duration),
    Warm,
    StandingAside,
}

pub(crate) struct Scrape {
    pub(crate) node: Str,
    pub(crate) address: Option<Address>,
    pub(crate) roster: Roster,
    /// It keeps failing.
    pub(crate) is_suspect: bool,
}

impl Store {
    pub(crate) fn new(settings: Scraping) -> Self {
        let (hosts, placements, queue, news) = Default::default();
        Self { settings, hosts, placements, queue, news, mode: Mode::Starting }
    }

    pub(crate) fn handle_applied(&mut self, object: &Object) {
        match object {
            Object::Node(node) if self.settings.node_selector.matches(&node.meta.labels) => self.apply_node(node),
            Object::Pod(pod) if pod.status.phase == Some(Phase::Running) => self.apply_pod(pod),
            _ => self.handle_deleted(object),
        }
    }

    pub(crate) fn handle_deleted(&mut self, object: &Object) {
        match object {
            Object::Node(node) => {
                let Some(host) = self.hosts.get_mut(&node.meta.name) else { return };
                host.node = None;
                host.reset(&mut self.news);
                self.requeue(&node.meta.name);
            }
            Object::Pod(pod) => self.remove_pod(&pod.meta.key()),
            _ => {}
        }
    }

    fn apply_node(&mut self, node: &Arc<Node>) {
        let host = self.hosts.entry(node.meta.name.clone()).or_default();
        let old = host.node.replace(node.clone());
        if old.is_none_or(|old| self.settings.address_of(&old) != self.settings.address_of(node)) {
            host.pace = Default::default();
            self.requeue(&node.meta.name);
        }
    }

    fn apply_pod(&mut self, pod: &Arc<Pod>) {
        let (key, Some(node)) = (pod.meta.key(), &pod.node_name) else { return };
        if self.placements.get(&key) != Some(node) {
            self.remove_pod(&key);
            self.placements.insert(key, node.clone());
        }
        if self.hosts.entry(node.clone()).or_default().admit(pod) {
            self.requeue(node);
        }
    }

    fn remove_pod(&mut self, key: &Key) {
        let Some(node) = self.placements.remove(key) else { return };
        if let Some(host) = self.hosts.get_mut(&node) {
            host.evict(key);
            self.requeue(&node);
        }
    }

    pub(crate) fn set_eager(&mut self, node: &Str, is_eager: bool) {
        self.hosts.entry(node.clone()).or_default().is_eager = is_eager;
        self.requeue(node);
    }

    /// Nothing is scraped until this has been called.
    pub(crate) fn set_scraping(&mut self, is_scraping: bool, now: Duration) {
        match (self.mode, is_scraping) {
            (Mode::Starting | Mode::StandingAside, true) => self.mode = Mode::Warming(now + MAX_WARMING),
            (Mode::StandingAside, false) | (_, true) => return,
            (_, false) => self.mode = Mode::StandingAside,
        }
        self.hosts.values_mut().for_each(|host| host.reset(&mut self.news));
        Vec::from_iter(self.hosts.keys().cloned()).iter().for_each(|name| self.requeue(name));
    }

    pub(crate) fn is_scraping(&self) -> bool {
        self.mode != Mode::StandingAside
    }

    fn is_active(&self) -> bool {
        matches!(self.mode, Mode::Warming(_) | Mode::Warm)
    }

    pub(crate) fn is_warm(&mut self, now: Duration) -> bool {
        if let Mode::Warming(until) = self.mode
            && (now >= until || self.hosts.values().all(|host| host.has_settled || host.node.is_none()))
        {
            self.mode = Mode::Warm;
        }
        self.mode == Mode::Warm
    }

    fn requeue(&mut self, name: &Str) {
        let is_active = self.is_active();
        let Some(host) = self.hosts.get_mut(name).filter(|host| host.turn != Turn::Scraping) else { return };
        if let Turn::Due(due) = std::mem::take(&mut host.turn) {
            self.queue.remove(&(due, name.clone()));
        }
        if host.is_unused() {
            self.hosts.remove(name);
        } else if is_active && let Some(due) = host.due(self.settings.resolution) {
            host.turn = Turn::Due(due);
            self.queue.insert((due, name.clone()));
        }
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        if self.news.is_empty() { self.queue.first().map(|(due, _)| *due) } else { Some(Duration::ZERO) }
    }

    pub(crate) fn poll_scrape(&mut self, now: Duration) -> Option<Scrape> {
        self.queue.first().filter(|(due, _)| *due <= now)?;
        let (_, node) = self.queue.pop_first()?;
        let host = self.hosts.get_mut(&node)?;
        host.turn = Turn::Scraping;
        let address = host.node.as_ref().and_then(|node| self.settings.address_of(node));
        Some(Scrape { node, address, roster: host.roster(), is_suspect: is_suspect(host) })
    }

    /// The pods that have a new sample, or have lost theirs.
    pub(crate) fn poll_news(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.news)
    }

    pub(crate) fn handle_outcome(&mut self, node: &Str, outcome: Result<Readings, Failure>, span: Span) {
        let is_active = self.is_active();
        let Some(host) = self.hosts.get_mut(node) else { return };
        host.turn = Turn::None;
        if is_active && host.node.is_some() {
            match &outcome {
                Ok(readings) => host.record(readings, span, &mut self.news),
                Err(_) => host.pace.failed(span),
            }
            host.failure = outcome.err();
            host.expire_before(span.ended.saturating_sub(2 * self.settings.resolution + GRACE), &mut self.news);
            host.has_settled |= !host.lacks_rates() || host.pace.has_given_up_hurrying() || is_suspect(host);
        }
        self.requeue(node);
    }

    pub(crate) fn is_scraped(&self, node: &str) -> bool {
        self.hosts.get(node).is_some_and(|host| host.turn != Turn::None)
    }

    /// The nodes whose last scrape failed, for a cause that has repeated on some node.
    pub(crate) fn failing(&self) -> impl Iterator<Item = (&Str, &Failure)> {
        let all = self.hosts.iter().filter_map(|(name, host)| Some((name, host, host.failure.as_ref()?)));
        let lasting: BTreeSet<_> =
            all.clone().filter(|(_, host, _)| is_suspect(host)).map(|(.., it)| it.cause).collect();
        all.filter(move |(.., failure)| lasting.contains(&failure.cause)).map(|(name, _, failure)| (name, failure))
    }

    pub(crate) fn node(&self, name: &str) -> Option<(&Arc<Node>, Usage)> {
        self.hosts.get(name).and_then(|host| host.node.as_ref().zip(host.usage()))
    }

    /// In no order.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = (&Arc<Node>, Usage)> {
        self.hosts.values().filter_map(|host| host.node.as_ref().zip(host.usage()))
    }

    pub(crate) fn pod(&self, key: &Key) -> Option<&Resident> {
        self.hosts.get(self.placements.get(key)?)?.resident(key)
    }

    /// Sorted. An empty namespace means all.
    pub(crate) fn pods(&self, namespace: &str) -> impl Iterator<Item = &Resident> {
        let from = self.placements.range(Key { namespace: namespace.into(), name: Str::default() }..);
        from.take_while(move |(key, _)| namespace.is_empty() || key.namespace == namespace)
            .filter_map(|(key, node)| self.hosts.get(node)?.resident(key))
    }
}

fn is_suspect(host: &Host) -> bool {
    host.pace.n_failures >= FAILURES_UNTIL_SUSPECT
}
