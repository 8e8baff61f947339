//! Counts of pods for each topology domain, kept as pods come and go.
//!
//! There are two kinds. A [`PodQuery`] is asked by incoming pods: how many placed pods match this? Its counts are a
//! cache. Its first use walks the pods that an index of labels finds for it, and later decisions only read the counts.
//! An [`ExistingTerm`] belongs to placed pods: where are the pods that carry this term?

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Labels, Pod, PodAffinityTerm, Release, Shared, Str};
use slab::Slab;

use super::maps::remove_if;
use super::matcher::{Namespaces, PodMatcher};
use super::node_rules::{NodeRules, RuleId};
use super::nodes::Nodes;
use super::replica_groups::{GroupId, GroupKey, MemberId, Membership, QueryId, ReplicaGroup, TermId};
use super::selector_index::{IndexKey, SelectorIndex, keys_of_pod, keys_of_selector};
use crate::sets::{Counts, Delta, Members, NodeId, NodeSet};

/// Which placed pods an incoming pod wants counted, and over which domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodQuery {
    /// A pod must match all of these. With none, no pod matches, as in `podMatchesAllAffinityTerms`.
    ///
    /// Upstream: `pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`.
    pub(crate) matchers: Vec<PodMatcher>,
    /// The label that makes the domains. With `None`, each node is counted by itself.
    pub(crate) topology_key: Option<Str>,
    /// Only pods on nodes that pass this rule count.
    pub(crate) eligible_nodes: Option<RuleId>,
    pub(crate) skips_terminating: bool,
}

impl PodQuery {
    fn matches(&self, group: &GroupKey, namespaces: &Namespaces) -> bool {
        if self.matchers.is_empty() || (self.skips_terminating && group.is_terminating) {
            return false;
        }
        self.matchers.iter().all(|matcher| matcher.matches(&group.namespace, &group.labels, namespaces))
    }
}

struct QueryCounts {
    query: Shared<PodQuery>,
    counts: Counts,
}

impl QueryCounts {
    fn count_pod(&mut self, node: NodeId, delta: Delta, nodes: &Nodes, rules: &mut NodeRules) {
        if self.query.eligible_nodes.is_none_or(|rule| rules.refresh(rule, nodes).contains(node)) {
            count_in_domain(&mut self.counts, self.query.topology_key.as_ref(), node, delta, nodes);
        }
    }
}

/// An affinity or anti-affinity term of pods that are on nodes already.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExistingTerm {
    matcher: PodMatcher,
    pub(crate) topology_key: Str,
    pub(crate) kind: TermKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TermKind {
    RequiredAffinity,
    RequiredAntiAffinity,
    /// A preference with this weight, which is negative for anti-affinity.
    Preferred(i32),
}

/// A term, and how many pods carry it in each domain.
pub(crate) struct TermCounts {
    pub(crate) term: Shared<ExistingTerm>,
    pub(crate) counts: Counts,
    index_keys: Vec<IndexKey>,
    /// The groups whose pods carry the term.
    groups: HashSet<GroupId>,
}

/// The queries and the terms that count over the domains of one label.
#[derive(Default)]
struct OverTopology {
    queries: Vec<QueryId>,
    terms: HashSet<TermId>,
}

/// The placed pods in groups of replicas, with their counts for each query and each term.
#[derive(Default)]
pub(crate) struct PodCounts {
    pub(crate) namespaces: Namespaces,

    groups: Slab<ReplicaGroup>,
    group_ids: HashMap<GroupKey, GroupId>,
    /// It is built for the first query, so a cluster without such rules never pays for it.
    group_index: Option<SelectorIndex<GroupId>>,
    n_groups_by_priority: BTreeMap<i32, u32>,

    queries: Vec<QueryCounts>,
    query_ids: HashMap<Shared<PodQuery>, QueryId>,
    query_index: SelectorIndex<QueryId>,

    terms: Slab<TermCounts>,
    term_ids: HashMap<Shared<ExistingTerm>, TermId>,
    term_index: SelectorIndex<TermId>,

    /// The queries and the terms by the label that makes their domains.
    by_topology_key: HashMap<Str, OverTopology>,
}

impl PodCounts {
    pub(super) fn group(&self, id: GroupId) -> &ReplicaGroup {
        &self.groups[id.index()]
    }

    /// How many pods match the query in each node's domain.
    pub(crate) fn matching(&self, query: QueryId) -> &Counts {
        &self.queries[query.index()].counts
    }

    pub(crate) fn term(&self, id: TermId) -> &TermCounts {
        &self.terms[id.index()]
    }

    /// The priorities that placed pods have below this one, in ascending order.
    pub(crate) fn priorities_below(&self, priority: i32) -> impl Iterator<Item = i32> {
        self.n_groups_by_priority.range(..priority).map(|(priority, _)| *priority)
    }

    /// The nodes with a pod that matches.
    pub(crate) fn hosts_of_matching(&mut self, matcher: &PodMatcher) -> NodeSet {
        self.group_index.get_or_insert_with(|| index_of(&self.groups));
        let groups = self.groups_that_may_match(matcher).into_iter().map(|id| self.group(id));
        let matching =
            groups.filter(|group| matcher.matches(&group.key.namespace, &group.key.labels, &self.namespaces));
        matching.flat_map(ReplicaGroup::hosts).collect()
    }

    /// The nodes with a pod below this priority that the query counts.
    pub(crate) fn hosts_of_counted(&self, query: QueryId, below: i32) -> impl Iterator<Item = NodeId> {
        let matcher = self.queries[query.index()].query.matchers.first();
        let groups =
            matcher.into_iter().flat_map(|matcher| self.groups_that_may_match(matcher)).map(|id| self.group(id));
        groups.filter(move |it| it.key.priority() < below && it.queries.contains(&query)).flat_map(ReplicaGroup::hosts)
    }

    /// The nodes with a pod below this priority that carries the term.
    pub(crate) fn hosts_of_carriers(&self, term: TermId, below: i32) -> impl Iterator<Item = NodeId> {
        let groups = self.term(term).groups.iter().map(|id| self.group(*id));
        groups.filter(move |group| group.key.priority() < below).flat_map(ReplicaGroup::hosts)
    }

    /// The index of groups must have been built, if the matcher has a selector.
    fn groups_that_may_match(&self, matcher: &PodMatcher) -> Vec<GroupId> {
        let (Some(index), Some(selector)) = (&self.group_index, &matcher.selector) else { return Vec::new() };
        index.find(keys_of_selector(matcher.sole_namespace(), selector, |key| index.n_under(key)))
    }

    /// The terms of placed pods that are about a pod with this namespace and these labels.
    pub(crate) fn terms_matching(&self, namespace: &Str, labels: &Labels) -> Vec<TermId> {
        let mut terms = self.term_index.find(keys_of_pod(namespace, labels));
        terms.retain(|id| self.term(*id).term.matcher.matches(namespace, labels, &self.namespaces));
        terms
    }

    /// Starts to keep the counts for a query, unless they are kept already.
    pub(super) fn intern_query(&mut self, query: PodQuery, nodes: &Nodes, rules: &mut NodeRules) -> QueryId {
        let query = Shared::new(query);
        if let Some(id) = self.query_ids.get(&query) {
            return *id;
        }
        let id = QueryId::new(self.queries.len());
        let mut entry = QueryCounts { query: query.clone(), counts: Counts::default() };
        // A pod must match every matcher, so the first is enough to find the candidates. A query with no matcher or
        // no selector matches no pod, so it needs no place in the index.
        if let Some(matcher) = query.matchers.first()
            && let Some(selector) = &matcher.selector
        {
            self.group_index.get_or_insert_with(|| index_of(&self.groups));
            for group in self.groups_that_may_match(matcher) {
                let group = &mut self.groups[group.index()];
                if !query.matches(&group.key, &self.namespaces) {
                    continue;
                }
                group.queries.push(id);
                for node in group.hosts() {
                    entry.count_pod(node, Delta::Add, nodes, rules);
                }
            }
            self.query_index.insert_selector(id, matcher.sole_namespace(), selector);
        }
        if let Some(key) = &query.topology_key {
            self.by_topology_key.entry(key.clone()).or_default().queries.push(id);
        }
        self.queries.push(entry);
        self.query_ids.insert(query, id);
        id
    }

    /// Drops every query. The ids given out so far must not be used again.
    pub(super) fn forget_queries(&mut self) {
        if self.queries.is_empty() {
            return;
        }
        for (_, group) in &mut self.groups {
            group.queries.clear();
        }
        self.by_topology_key.retain(|_, over| {
            over.queries.clear();
            !over.terms.is_empty()
        });
        self.queries = Vec::new();
        self.query_ids = HashMap::default();
        self.query_index = SelectorIndex::default();
    }

    /// Makes a pod a member of its group. It counts nowhere until [`Self::count_pod`].
    pub(super) fn join_group(&mut self, pod: &Pod, release: Release) -> Membership {
        let key = GroupKey::of(pod, release);
        let group = self.group_ids.get(&key).copied().unwrap_or_else(|| self.add_group(key));
        let member = MemberId::new(self.groups[group.index()].members.insert(None));
        Membership { group, member }
    }

    /// Forgets a pod that has been counted out. Its group goes with its last member.
    pub(super) fn leave_group(&mut self, membership: Membership) {
        let members = &mut self.groups[membership.group.index()].members;
        members.remove(membership.member.index());
        if members.is_empty() {
            self.remove_group(membership.group);
        }
    }

    /// Counts a pod in or out, for each query that it matches and each term that it carries.
    pub(super) fn count_pod(
        &mut self,
        pod: Membership,
        node: NodeId,
        delta: Delta,
        nodes: &Nodes,
        rules: &mut NodeRules,
    ) {
        let group = &mut self.groups[pod.group.index()];
        group.members[pod.member.index()] = (delta == Delta::Add).then_some(node);
        for query in &group.queries {
            self.queries[query.index()].count_pod(node, delta, nodes, rules);
        }
        for term in &group.terms {
            let entry = &mut self.terms[term.index()];
            count_in_domain(&mut entry.counts, Some(&entry.term.topology_key), node, delta, nodes);
        }
    }

    /// The labels that make domains, and by which the node has a domain in common with others.
    pub(super) fn shared_domains_of(&self, node: NodeId, nodes: &Nodes) -> Vec<Str> {
        self.by_topology_key.keys().filter(|key| peer_of(node, key, nodes).is_some()).cloned().collect()
    }

    /// Gives a node whose labels changed the counts of its new domains. Its own pods must be counted out, and
    /// `shared_before` is what [`Self::shared_domains_of`] gave for its old labels.
    ///
    /// [`Counts`] stores a whole domain's count on every node of the domain, whether or not pods on that node count. So
    /// any other node of the new domain has the right value to copy, and a node that is alone there starts at 0.
    pub(super) fn update_domains_of(&mut self, node: NodeId, shared_before: &[Str], nodes: &Nodes) {
        for (key, over) in &self.by_topology_key {
            let peer = peer_of(node, key, nodes);
            // A node that was alone in its domain, as under its host name, has a count of 0 already.
            if peer.is_none() && !shared_before.contains(key) {
                continue;
            }
            for query in &over.queries {
                self.queries[query.index()].counts.copy(node, peer);
            }
            for term in &over.terms {
                self.terms[term.index()].counts.copy(node, peer);
            }
        }
    }

    fn add_group(&mut self, key: GroupKey) -> GroupId {
        let id = GroupId::new(self.groups.vacant_key());
        let mut queries = self.query_index.find(keys_of_pod(&key.namespace, &key.labels));
        queries.retain(|query| self.queries[query.index()].query.matches(&key, &self.namespaces));
        let terms = terms_of(&key).into_iter().map(|term| self.acquire_term(term, id)).collect();
        if let Some(index) = &mut self.group_index {
            index.insert(id, keys_of_pod(&key.namespace, &key.labels));
        }
        *self.n_groups_by_priority.entry(key.priority()).or_default() += 1;
        self.group_ids.insert(key.clone(), id);
        self.groups.insert(ReplicaGroup::new(key, queries, terms));
        id
    }

    fn remove_group(&mut self, id: GroupId) {
        let ReplicaGroup { key, terms, .. } = self.groups.remove(id.index());
        for term in terms {
            self.release_term(term, id);
        }
        if let Some(index) = &mut self.group_index {
            index.remove(id, keys_of_pod(&key.namespace, &key.labels));
        }
        let n_groups = self.n_groups_by_priority.entry(key.priority()).or_default();
        *n_groups -= 1;
        if *n_groups == 0 {
            self.n_groups_by_priority.remove(&key.priority());
        }
        self.group_ids.remove(&key);
    }

    /// Notes that one more group carries the term, until [`Self::release_term`].
    fn acquire_term(&mut self, term: ExistingTerm, group: GroupId) -> TermId {
        let id = *self.term_ids.entry(term.into()).or_insert_with_key(|term| {
            let id = TermId::new(self.terms.vacant_key());
            let index_keys = match &term.matcher.selector {
                Some(selector) => self.term_index.insert_selector(id, term.matcher.sole_namespace(), selector),
                None => Vec::new(),
            };
            self.by_topology_key.entry(term.topology_key.clone()).or_default().terms.insert(id);
            self.terms.insert(TermCounts {
                term: term.clone(),
                counts: Counts::default(),
                index_keys,
                groups: HashSet::default(),
            });
            id
        });
        self.terms[id.index()].groups.insert(group);
        id
    }

    /// Notes that one group fewer carries the term, which goes with the last.
    fn release_term(&mut self, id: TermId, group: GroupId) {
        // A pod may have the same term twice, which then has gone the first time.
        let Some(entry) = self.terms.get_mut(id.index()) else { return };
        entry.groups.remove(&group);
        if entry.groups.is_empty() {
            let entry = self.terms.remove(id.index());
            self.term_index.remove(id, entry.index_keys);
            self.term_ids.remove(&entry.term);
            remove_if(&mut self.by_topology_key, entry.term.topology_key.clone(), |over| {
                over.terms.remove(&id);
                over.terms.is_empty() && over.queries.is_empty()
            });
        }
    }

    /// How many entries of any kind are held, for tests of growth.
    #[cfg(test)]
    pub(crate) fn size(&self) -> usize {
        self.groups.len() + self.terms.len() + self.queries.len()
    }
}

/// Counts a pod for its node's domain of the label, or with no label for the node alone. A pod whose node is missing or
/// lacks the label counts nowhere.
fn count_in_domain(counts: &mut Counts, topology_key: Option<&Str>, node: NodeId, delta: Delta, nodes: &Nodes) {
    let Some(key) = topology_key else {
        if nodes.all.contains(node) {
            counts.count(node, &Members::One(node), delta);
        }
        return;
    };
    if let Some(domain) = nodes.topology(key).and_then(|topology| topology.domain_of(node)) {
        counts.count(node, domain, delta);
    }
}

/// Any other node with the same value of the label.
fn peer_of(node: NodeId, key: &Str, nodes: &Nodes) -> Option<NodeId> {
    nodes.topology(key)?.domain_of(node)?.other_than(node)
}

fn index_of(groups: &Slab<ReplicaGroup>) -> SelectorIndex<GroupId> {
    let mut index = SelectorIndex::default();
    for (position, group) in groups {
        index.insert(GroupId::new(position), keys_of_pod(&group.key.namespace, &group.key.labels));
    }
    index
}

/// Every affinity and anti-affinity term of the group's pods.
fn terms_of(group: &GroupKey) -> Vec<ExistingTerm> {
    let mut terms = Vec::new();
    let mut add = |term: &PodAffinityTerm, kind| {
        let matcher = PodMatcher::of_term(term, &group.namespace);
        terms.push(ExistingTerm { matcher, topology_key: term.topology_key.clone(), kind });
    };
    for term in &group.spec.pod_affinity.required {
        add(term, TermKind::RequiredAffinity);
    }
    for preferred in &group.spec.pod_affinity.preferred {
        add(&preferred.term, TermKind::Preferred(preferred.weight));
    }
    for term in &group.spec.pod_anti_affinity.required {
        add(term, TermKind::RequiredAntiAffinity);
    }
    for preferred in &group.spec.pod_anti_affinity.preferred {
        add(&preferred.term, TermKind::Preferred(-preferred.weight));
    }
    terms
}
