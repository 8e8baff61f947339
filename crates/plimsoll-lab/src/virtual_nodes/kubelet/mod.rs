//! The state of every virtual node's pods, and what follows from each change to it.
//!
//! A driver reports objects with the `set_*` and `remove_*` methods and time with [`Kubelet::wake`] and
//! [`Kubelet::sample`]. It sends what [`Kubelet::next_request`] gives it, and reports how that went.

mod pods;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use plimsoll_model::{CPU, Key, Node, Str};
use pods::Resident;
pub(super) use requests::Request;

use super::Millis;
use super::addresses::Addresses;
use super::admission::{Admission, os_of};
use super::event::Notice;
use super::lifecycle::Stage;
use super::usage::{Consumer, Demand, Meter};

pub(super) struct Kubelet {
    startup_delay: Millis,
    /// By UID.
    pods: HashMap<Str, Box<Resident>>,
    /// Any node that is virtual or that a pod names, since a pod can be heard of before its node.
    hosts: HashMap<Str, Host>,
    /// While pods are being listed some are missing and some are gone, so no room can be counted.
    is_listing: bool,
    admission: Admission,
    addresses: Addresses,
    pub(super) demand: Demand,
    bound_claims: HashSet<Key>,
    claim_waiters: HashMap<Key, HashSet<Str>>,
    alarms: BTreeSet<(Millis, Str)>,
    unsampled: HashSet<Str>,
    nodes_to_read: VecDeque<Str>,
    pods_to_write: VecDeque<Str>,
    notices: VecDeque<Notice>,
}

#[derive(Default)]
struct Host {
    node: Option<Arc<Node>>,
    is_failed: bool,
    pods: HashSet<Str>,
    /// The pods that await admission, in order.
    arrivals: VecDeque<Str>,
    /// Admission waits for a fresh copy of the node.
    is_being_read: bool,
    meter: Arc<Mutex<Meter>>,
}

impl Host {
    fn working_node(&self) -> Option<&Arc<Node>> {
        self.node.as_ref().filter(|_| !self.is_failed)
    }
}

impl Kubelet {
    pub(super) fn new(startup_delay: Millis, pod_subnet: (Ipv4Addr, u8)) -> Self {
        Self {
            startup_delay,
            pods: HashMap::default(),
            hosts: HashMap::default(),
            is_listing: true,
            admission: Admission::new(),
            addresses: Addresses::new(pod_subnet),
            demand: Demand::default(),
            bound_claims: HashSet::default(),
            claim_waiters: HashMap::default(),
            alarms: BTreeSet::new(),
            unsampled: HashSet::default(),
            nodes_to_read: VecDeque::new(),
            pods_to_write: VecDeque::new(),
            notices: VecDeque::new(),
        }
    }

    /// Adds or updates a virtual node, and gives its meter.
    pub(super) fn set_node(&mut self, node: &Arc<Node>, is_failed: bool, now: Millis) -> Arc<Mutex<Meter>> {
        let name = &node.meta.name;
        let host = self.hosts.entry(name.clone()).or_default();
        let meter = host.meter.clone();
        if (host.node.as_ref(), host.is_failed) != (Some(node), is_failed) {
            let is_new = host.node.replace(node.clone()).is_none();
            host.is_failed = is_failed;
            self.admission.set_node(node);
            self.settle_host(name, now);
            if is_new {
                self.sample_host(name, now);
            }
        }
        meter
    }

    pub(super) fn remove_node(&mut self, name: &Str, now: Millis) {
        if let Some(host) = self.hosts.get_mut(name) {
            (host.node, host.meter) = Default::default();
            self.admission.remove_node(name);
            self.settle_host(name, now);
            self.forget_if_vacant(name);
        }
    }

    fn forget_if_vacant(&mut self, name: &Str) {
        if self.hosts.get(name).is_some_and(|host| host.node.is_none() && host.pods.is_empty()) {
            self.hosts.remove(name);
        }
    }

    fn settle_host(&mut self, name: &Str, now: Millis) {
        let uids: Vec<_> = self.hosts.get(name).iter().flat_map(|host| host.pods.iter().cloned()).collect();
        uids.iter().for_each(|uid| self.settle(uid, now));
        self.admit_arrivals(name, now);
        self.unsampled.insert(name.clone());
    }

    /// Starts a list of pods, and gives the UIDs of those that are known.
    pub(super) fn start_listing(&mut self) -> HashSet<Str> {
        self.is_listing = true;
        self.pods.keys().cloned().collect()
    }

    pub(super) fn finish_listing(&mut self, now: Millis) {
        self.is_listing = false;
        for host in self.hosts.values_mut() {
            host.arrivals.make_contiguous().sort_by_key(|uid| self.pods.get(uid).map(|pod| pod.observed.created_at));
        }
        let names: Vec<_> = self.hosts.keys().cloned().collect();
        names.iter().for_each(|name| self.settle_host(name, now));
    }

    pub(super) fn bound_claims(&self) -> &HashSet<Key> {
        &self.bound_claims
    }

    pub(super) fn set_claim(&mut self, claim: Key, is_bound: bool, now: Millis) {
        if is_bound {
            let waiters = self.claim_waiters.remove(&claim).unwrap_or_default();
            self.bound_claims.insert(claim);
            waiters.iter().for_each(|uid| self.settle(uid, now));
        } else {
            self.bound_claims.remove(&claim);
        }
    }

    pub(super) fn next_alarm(&self) -> Option<Millis> {
        self.alarms.first().map(|(at, _)| *at)
    }

    pub(super) fn wake(&mut self, now: Millis) {
        while self.next_alarm().is_some_and(|at| at <= now)
            && let Some((_, uid)) = self.alarms.pop_first()
        {
            self.settle(&uid, now);
        }
    }

    /// Changes the meters of the nodes where something has happened. The others count on by themselves.
    pub(super) fn sample(&mut self, now: Millis) {
        self.unsampled.extend(self.demand.take_changed_nodes());
        std::mem::take(&mut self.unsampled).iter().for_each(|name| self.sample_host(name, now));
    }

    fn sample_host(&self, name: &Str, now: Millis) {
        let Some(host @ Host { node: Some(node), .. }) = self.hosts.get(name) else { return };
        let pods = host.pods.iter().filter_map(|uid| self.pods.get(uid));
        let consumers = pods.filter(|it| it.life.stage == Stage::Running).map(|it| Consumer {
            meta: &it.pod.meta,
            spec: &it.granted,
            started_at: it.life.started_at.unwrap_or(now),
            demand: self.demand.of(&it.pod.meta, it.is_serving, it.observed.script.usage),
        });
        let mut meter = host.meter.lock().unwrap_or_else(PoisonError::into_inner);
        let now = now.max(meter.changed_at);
        meter.has_swap = os_of(node) != "windows";
        meter.change(consumers, if host.is_failed { 0 } else { node.allocatable.amount(CPU) }, now);
    }
}
