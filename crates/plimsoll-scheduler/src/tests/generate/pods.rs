//! Random pods.

use std::sync::Arc;

use plimsoll_model::*;

use super::{APPS, CLAIMS, Dice, GIB, GPU, HUGE_PAGES, IMAGES, MIB, NAMESPACES, TOPOLOGY_KEYS, ZONES, amounts};

impl Dice {
    /// An admitted pod with no name yet.
    pub(crate) fn pod(&mut self, scheduler_name: &str) -> Pod {
        let mut meta = Meta { labels: self.pod_labels(), ..Meta::named(self.pick(&NAMESPACES), "") };
        meta.controller = self.maybe(50, |dice| {
            let name = meta.labels.get("app").cloned().unwrap_or_else(|| dice.pick(&APPS).into());
            Arc::new(Owner { kind: dice.pick(&["ReplicaSet", "ReplicaSet", "StatefulSet"]).into(), name })
        });
        let mut spec = PodSpec {
            containers: self.some(100, Self::container),
            init_containers: self.some(12, |dice| Container { sidecar: dice.chance(50), ..dice.container() }),
            overhead: amounts(self.maybe(8, |_| (CPU, 50))),
            node_selector: self.maybe(18, |dice| (ZONE_LABEL, dice.pick(&ZONES))).into_iter().collect(),
            node_affinity: NodeAffinity {
                required: self.maybe(20, |dice| dice.some(100, Self::node_term)),
                preferred: self.some(25, |dice| dice.weighted(Self::node_term)),
            },
            pod_affinity: self.pod_affinity(14),
            pod_anti_affinity: self.pod_affinity(14),
            topology_spread_constraints: self.some(35, Self::constraint),
            tolerations: self.some(40, Self::toleration),
            volumes: self.some(25, Self::pod_volume),
            scheduler_name: Some(scheduler_name.into()),
            priority: Some(self.pick(&[-5, 0, 0, 0, 10, 10, 100, 1000])),
            never_preempts: self.chance(8),
            ..PodSpec::default()
        };
        spec.resources.requests = amounts(self.maybe(8, |_| (CPU, 1500)));
        if self.favours_storage {
            let volumes = self.some(100, Self::pod_volume);
            let containers = vec![Container::default()];
            spec = PodSpec { volumes, containers, priority: spec.priority, ..PodSpec::default() };
        }
        spec.topology_spread_constraints.dedup_by_key(|constraint| (constraint.topology_key.clone(), constraint.hard));
        spec.volumes.dedup();
        for (number, container) in spec.all_containers_mut().enumerate() {
            container.name = format_str!("c{number}");
        }
        Pod { meta, spec: spec.into(), ..Pod::default() }
    }

    pub(crate) fn resize(&mut self, pod: &Pod) -> Resize {
        let granted = plimsoll_model::Granted { actuated: self.container().resources.requests, ..Default::default() };
        Resize {
            containers: vec![(pod.spec.containers[0].name.clone(), granted)],
            pod: None,
            infeasible: self.chance(30),
            pending_since: None,
        }
    }

    fn container(&mut self) -> Container {
        let requests = [
            self.maybe(85, |dice| (CPU, dice.pick(&[0, 100, 250, 333, 500, 1000, 1900]))),
            self.maybe(85, |dice| (MEMORY, dice.pick(&[0, 128 * MIB, 500_000_000, GIB, GIB, 3 * GIB]))),
            self.maybe(12, |dice| (GPU, dice.rng.i64(0..3))),
            self.maybe(8, |_| (EPHEMERAL_STORAGE, 4 * GIB)),
            self.maybe(4, |_| (HUGE_PAGES, 512 * MIB)),
        ];
        let mut requests = amounts(requests.into_iter().flatten());
        if self.chance(2) {
            requests.set(MEMORY, Quantity::from_bytes(9000 * GIB));
        }
        Container {
            image: self.pick(&IMAGES).in_pod.into(),
            resources: Resources { requests, ..Default::default() },
            ports: self.some(14, |dice| Port {
                container_port: 8080,
                host_port: dice.pick(&[0, 80, 80, 443]),
                protocol: dice.pick(&[Protocol::Tcp, Protocol::Tcp, Protocol::Udp]),
                host_ip: dice.maybe(40, |dice| dice.pick(&["10.0.0.1", "10.0.0.2"]).into()),
            }),
            ..Default::default()
        }
    }

    fn weighted<T>(&mut self, term: fn(&mut Self) -> T) -> Weighted<T> {
        Weighted { weight: self.pick(&[1, 7, 50, 100]), term: term(self) }
    }

    fn pod_affinity(&mut self, percent_required: u32) -> PodAffinity {
        PodAffinity {
            required: self.some(percent_required, Self::pod_term),
            preferred: self.some(16, |dice| dice.weighted(Self::pod_term)),
        }
    }

    fn pod_term(&mut self) -> PodAffinityTerm {
        PodAffinityTerm {
            label_selector: self.pod_selector(),
            namespaces: self.some(20, |dice| dice.pick(&NAMESPACES).into()),
            namespace_selector: self
                .maybe(30, |dice| Selector(dice.some(85, |dice| dice.requirement("team", &["red", "blue"])))),
            topology_key: self.pick(&TOPOLOGY_KEYS).into(),
            ..Default::default()
        }
    }

    fn constraint(&mut self) -> TopologySpreadConstraint {
        let hard = self.chance(55);
        TopologySpreadConstraint {
            label_selector: self.pod_selector(),
            min_domains: if hard { self.pick(&[1, 1, 1, 3, 4]) } else { 1 },
            honor_node_affinity: self.chance(70),
            honor_node_taints: self.chance(35),
            match_label_keys: self.maybe(25, |_| "track".into()).into_iter().collect(),
            ..TopologySpreadConstraint::new(self.pick(&TOPOLOGY_KEYS), self.pick(&[1, 1, 1, 2, 3]), hard)
        }
    }

    fn toleration(&mut self) -> Toleration {
        let taint = self.taint();
        match self.rng.u32(..5) {
            0 => Toleration::default(),
            1 => Toleration::exists(UNSCHEDULABLE_TAINT, Effect::NoSchedule),
            2 => Toleration { key: taint.key, ..Default::default() },
            _ => Toleration::from(&taint),
        }
    }

    fn pod_volume(&mut self) -> Volume {
        if self.chance(80) {
            return Volume::Claim(self.pick(&CLAIMS).into());
        }
        Volume::Disk(Box::new(Disk {
            kind: DiskKind::Iscsi,
            id: "target".into(),
            read_only: self.chance(40),
            monitors: vec![],
        }))
    }
}
