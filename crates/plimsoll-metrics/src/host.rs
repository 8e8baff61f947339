//! One node, the running pods that are bound to it, and what its kubelet has said of them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Key, Node, OS_LABEL, Pod, Str};

use crate::failure::Failure;
use crate::pace::{Pace, Span};
use crate::series::{Series, Usage};
use crate::text::{Readings, Roster, Wanted};

#[derive(Default)]
pub(crate) struct Host {
    /// `None` while it is unknown, or not to be scraped.
    pub(crate) node: Option<Arc<Node>>,
    pub(crate) is_eager: bool,
    pub(crate) turn: Turn,
    pub(crate) pace: Pace,
    /// Why the last scrape failed.
    pub(crate) failure: Option<Failure>,
    /// It has had its chance to give rates.
    pub(crate) has_settled: bool,
    series: Option<Series>,
    residents: HashMap<Key, Resident>,
    roster: Option<Roster>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    None,
    Due(Duration),
    Scraping,
}

pub(crate) struct Resident {
    pub(crate) pod: Arc<Pod>,
    /// The containers that run as long as the pod does.
    containers: Vec<(Str, Option<Series>)>,
}

impl Resident {
    fn series(&self) -> impl Iterator<Item = &Series> {
        self.containers.iter().filter_map(|(_, series)| series.as_ref())
    }

    /// A sum that left out a running container would pass for a drop in load.
    fn has_usage(&self) -> bool {
        self.series().next().is_some() && self.series().all(|series| series.usage.is_some())
    }

    pub(crate) fn usage(&self) -> Option<Vec<(Str, Usage)>> {
        let usages = self.containers.iter().filter_map(|(name, series)| Some((name.clone(), series.as_ref()?.usage?)));
        self.has_usage().then(|| usages.collect())
    }

    /// Says whether that changed what is served.
    fn update(&mut self, mut change: impl FnMut(&Str, Option<Series>) -> Option<Series>) -> bool {
        let (had_usage, mut has_changed) = (self.has_usage(), false);
        for (name, series) in &mut self.containers {
            let old = std::mem::replace(series, change(name, *series));
            has_changed |= old.map(|it| it.usage) != series.map(|it| it.usage);
        }
        has_changed && (had_usage || self.has_usage())
    }
}

impl Host {
    pub(crate) fn is_unused(&self) -> bool {
        self.node.is_none() && self.residents.is_empty() && !self.is_eager && self.turn != Turn::Scraping
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        self.series?.usage
    }

    pub(crate) fn resident(&self, key: &Key) -> Option<&Resident> {
        self.residents.get(key)
    }

    /// Says whether the pod is new here. One that was made again under its name is.
    pub(crate) fn admit(&mut self, pod: &Arc<Pod>) -> bool {
        let key = pod.meta.key();
        if let Some(resident) = self.residents.get_mut(&key).filter(|it| it.pod.meta.uid == pod.meta.uid) {
            resident.pod = pod.clone();
            return false;
        }
        let lasting = pod.spec.containers.iter().chain(pod.spec.init_containers.iter().filter(|it| it.sidecar));
        let containers = lasting.map(|container| (container.name.clone(), None)).collect();
        self.residents.insert(key, Resident { pod: pod.clone(), containers });
        self.roster = None;
        self.pace.hurry();
        true
    }

    pub(crate) fn evict(&mut self, key: &Key) {
        self.residents.remove(key);
        self.roster = None;
    }

    pub(crate) fn roster(&mut self) -> Roster {
        let list = || {
            let mut all = Vec::new();
            for (key, Resident { pod, containers }) in &self.residents {
                let wanted =
                    |name: &Str| Wanted { pod: key.clone(), container: name.clone(), uid: pod.meta.uid.clone() };
                all.extend(containers.iter().map(|(name, _)| wanted(name)));
            }
            all.sort_unstable();
            all.into()
        };
        self.roster.get_or_insert_with(list).clone()
    }

    pub(crate) fn record(&mut self, readings: &Readings, span: Span, news: &mut Vec<Key>) {
        let is_windows =
            self.node.as_ref().and_then(|it| it.meta.labels.get(OS_LABEL)).is_some_and(|os| os == "windows");
        let had_rates = !self.lacks_rates();
        self.series = Series::advanced(self.series, readings.node, is_windows, span.ended);
        let mut steps = Vec::new();
        for (key, resident) in &mut self.residents {
            let uid = resident.pod.meta.uid.clone();
            let advance = |name: &Str, old: Option<Series>| {
                // A pod that has been made again since the request was sent is not the one that the reply is about.
                let order = |it: &Wanted| (&it.pod, &it.container, &it.uid).cmp(&(key, name, &uid));
                let reading = readings.containers[readings.roster.binary_search_by(order).ok()?];
                let new = Series::advanced(old, reading, is_windows, span.ended)?;
                steps.extend(old.map(|old| (old.at, new.at)).filter(|(old, new)| old < new));
                Some(new)
            };
            if resident.update(advance) {
                news.push(key.clone());
            }
        }
        self.pace.succeeded(span, &steps);
        if had_rates && self.lacks_rates() {
            self.pace.hurry();
        }
    }

    pub(crate) fn expire_before(&mut self, time: Duration, news: &mut Vec<Key>) {
        self.change_all(|series| Some(series?.expired_before(time)), news);
    }

    /// Forgets all that the kubelet has said.
    pub(crate) fn reset(&mut self, news: &mut Vec<Key>) {
        self.change_all(|_| None, news);
        (self.pace, self.failure, self.has_settled) = Default::default();
    }

    fn change_all(&mut self, change: impl Fn(Option<Series>) -> Option<Series>, news: &mut Vec<Key>) {
        self.series = change(self.series);
        let residents = self.residents.iter_mut();
        news.extend(residents.filter_map(|(key, it)| it.update(|_, series| change(series)).then(|| key.clone())));
    }

    pub(crate) fn lacks_rates(&self) -> bool {
        self.usage().is_none() || !self.residents.values().all(Resident::has_usage)
    }

    /// `None` if it is not to be scraped.
    pub(crate) fn due(&self, resolution: Duration) -> Option<Duration> {
        let seed = plimsoll_model::stable_hash(&self.node.as_ref()?.meta.name);
        let ordinary = self.pace.ordinary(resolution, seed, self.lacks_rates());
        let timestamps = self.residents.values().flat_map(Resident::series).map(|series| series.at);
        // A node's ordinary turn would only get in the way of the one that is aimed.
        Some(match self.is_eager.then(|| self.pace.eager(timestamps)).flatten() {
            Some(eager) if eager < ordinary + resolution / 4 => eager,
            _ => ordinary,
        })
    }
}
