//! `capacity --fewest-nodes`.

use fastrand::Rng;
use plimsoll_plan::{Checking, Immovable, Packing, Settings};

use crate::common::*;

fn pack(nodes: &str, objects: &[String]) -> Packing {
    let input = input(nodes, objects);
    let settings = Settings::default();
    plimsoll_plan::settle(&input, &settings, &mut |_, _| {}).unwrap().fewest_nodes(Checking::default(), &mut |_, _| {})
}

/// Returns how many nodes the packing keeps, and its lower bound.
fn figures(packing: &Packing) -> (usize, usize) {
    (packing.kept.len(), packing.lower_bound)
}

fn node(name: &str, cpu: u32, labels: &str, spec: &str) -> String {
    let meta = format!("{name}, labels: {{kubernetes.io/hostname: {name}, {labels}}}");
    let status = format!("status: {{allocatable: {{cpu: {cpu}, memory: 8Gi, pods: 4}}}}");
    object("v1", "Node", &meta, &format!("spec: {{{spec}}}, {status}"))
}

fn deployment(name: &str, replicas: usize, spec: &str) -> String {
    workload("Deployment", name, &format!("replicas: {replicas}"), spec)
}

#[test]
fn finds_the_exact_fit_that_first_fit_decreasing_misses() {
    let sizes = [("a", 6, "51"), ("b", 6, "27"), ("c", 6, "26"), ("d", 12, "23")];
    let objects = sizes.map(|(name, replicas, size)| deployment(name, replicas, &cpu(size)));
    let packing = pack("14:cpu=100,memory=1Gi", &objects);
    assert_eq!((figures(&packing), packing.removable.len(), packing.pods.len()), ((9, 9), 5, 30));
}

#[test]
fn daemons_take_room_on_the_nodes_that_stay_and_go_with_the_rest() {
    let objects = [workload("DaemonSet", "agent", "", &cpu("1")), deployment("web", 7, &cpu("1"))];
    let packing = pack("5:cpu=4,memory=1Gi", &objects);
    assert_eq!(figures(&packing), (3, 3));
    assert_eq!(packing.pods.iter().filter(|packed| packed.immovable == Some(Immovable::BelongsToNode)).count(), 3);
    assert!(packing.is_complete());
}

#[test]
fn running_pods_move_but_pinned_and_unjudged_ones_keep_their_nodes() {
    let mut objects = Vec::from(["a", "b", "c", "d", "e"].map(|name| node(name, 4, "", "")));
    objects.extend([
        running("web-1", "a", "Running"),
        pod("pinned", &format!("nodeName: b, {}", cpu("1"))),
        deployment("fixed", 1, &format!("nodeName: c, {}", cpu("1"))),
        pod("other, uid: u", &format!("nodeName: d, schedulerName: volcano, {}}}, status: {{phase: Running", cpu("1"))),
    ]);
    let packing = pack("", &objects);
    assert_eq!((figures(&packing), packing.kept.join(" ")), ((3, 3), "b c d".into()));
}

#[test]
fn a_cordoned_node_keeps_its_pods_and_takes_no_more() {
    let nodes = [node("big", 8, "", "unschedulable: true"), node("small", 1, "", "")];
    let pods = [running("web-1", "big", "Running"), running("web-2", "small", "Running")];
    let packing = pack("", &[nodes, pods].concat());
    assert_eq!((packing.kept.len(), packing.is_complete()), (2, true));
}

#[test]
fn a_roomy_node_is_no_use_to_pods_that_its_taint_or_its_system_keeps_off() {
    let web = deployment("web", 4, &format!("schedulerName: plimsoll, os: {{name: linux}}, {}", cpu("1")));
    for large in ["taint=gpu:NoSchedule", "os=windows"] {
        let packing = pack(&format!("3:cpu=2 1:name=large,cpu=64,{large}"), std::slice::from_ref(&web));
        assert_eq!(figures(&packing), (2, 2));
        assert!(packing.removable.contains(&"large-1".into()), "{large}");
    }
}

#[test]
fn a_pod_stays_with_its_local_volume_and_follows_one_that_can_move() {
    let kept = |provisioner| figures(&pack("3:cpu=4,zones=a", &database(3, provisioner)));
    assert_eq!(["rancher.io/local-path", "ebs.csi.aws.com"].map(kept), [(3, 3), (1, 1)]);
}

#[test]
fn a_mirror_pod_takes_room_and_keeps_no_node() {
    let mirror = |node: &str| {
        let name = format!("proxy-{node}, uid: {node}, annotations: {{kubernetes.io/config.mirror: x}}");
        object("v1", "Pod", &name, &format!("spec: {{nodeName: {node}, {}}}, status: {{phase: Running}}", cpu("1")))
    };
    let mut objects =
        Vec::from_iter(["a", "b", "c"].into_iter().flat_map(|name| [node(name, 3, "", ""), mirror(name)]));
    objects.push(deployment("web", 3, &cpu("1")));
    assert_eq!(figures(&pack("", &objects)), (2, 2));
}

#[test]
fn pending_pods_are_held_if_moving_others_makes_room_and_reported_if_not() {
    let objects = [deployment("web", 4, &cpu("1")), pod("large", &cpu("4")), pod("huge", &cpu("5"))];
    assert_eq!(counts(&plan("2:cpu=4,memory=1Gi", &objects)), (4, 2));
    let packing = pack("2:cpu=4,memory=1Gi", &objects);
    let unplaced = Vec::from_iter(packing.unplaced.iter().map(|unplaced| unplaced.pod.meta.name.as_str()));
    assert_eq!((figures(&packing), unplaced, packing.is_complete()), ((2, 2), vec!["huge"], false));
}

#[test]
fn the_bound_adds_up_over_disjoint_pools() {
    let mut objects = Vec::from_iter((0..6).map(|i| node(&format!("n{i}"), 8, &format!("pool: p{}", i % 2), "")));
    let apart = required("podAntiAffinity", "a", "");
    objects.push(deployment("a", 2, &format!("nodeSelector: {{pool: p0}}, {apart}, {}", cpu("1"))));
    objects.push(deployment("b", 2, &format!("nodeSelector: {{pool: p1}}, {}", cpu("5"))));
    assert_eq!(figures(&pack("", &objects)), (4, 4));
}

/// Identifies an app of a [`Case`]. Its pods have the label `app: a0`, `app: a1` and so on.
#[derive(Clone, Copy, Debug, PartialEq)]
struct AppIndex(usize);

impl AppIndex {
    fn name(self) -> String {
        format!("a{}", self.0)
    }
}

/// Identifies a node of a [`Case`], which is named `n0`, `n1` and so on.
#[derive(Clone, Copy, Debug, PartialEq)]
struct NodeIndex(usize);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Free,
    Port,
    Zone(u32),
    Avoids(AppIndex),
    Follows(AppIndex),
    Spread { by_zone: bool },
}

#[derive(Debug)]
struct CaseNode {
    cpu: u32,
    zone: u32,
}

#[derive(Debug)]
struct App {
    cpu: u32,
    gib: u32,
    rule: Rule,
}

/// A pod of an app, on a node.
#[derive(Clone, Copy)]
struct Placed {
    app: AppIndex,
    node: NodeIndex,
}

/// A cluster small enough to try every placement of, with rules that are checked without the scheduler.
#[derive(Debug)]
struct Case {
    nodes: Vec<CaseNode>,
    apps: Vec<App>,
    /// The app of each pod. The pods are named `p0`, `p1` and so on.
    pods: Vec<AppIndex>,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let nodes = (0..4).map(|_| CaseNode { cpu: rng.u32(4..10), zone: rng.u32(..2) }).collect();
        let mut apps = Vec::new();
        for n_earlier in 0..3 {
            let rule = match rng.u8(..8) {
                0 => Rule::Port,
                1 => Rule::Zone(rng.u32(..2)),
                2 => Rule::Avoids(AppIndex(rng.usize(..3))),
                3 if n_earlier > 0 => Rule::Follows(AppIndex(rng.usize(..n_earlier))),
                4 | 5 => Rule::Spread { by_zone: rng.bool() },
                _ => Rule::Free,
            };
            apps.push(App { cpu: rng.u32(1..5), gib: rng.u32(1..5), rule });
        }
        // Each app has a pod, and three more pods go to apps at random.
        let pods = (0..3).chain((0..3).map(|_| rng.usize(..3))).map(AppIndex).collect();
        Self { nodes, apps, pods }
    }

    fn node(&self, index: NodeIndex) -> &CaseNode {
        &self.nodes[index.0]
    }

    fn app(&self, index: AppIndex) -> &App {
        &self.apps[index.0]
    }

    fn objects(&self) -> Vec<String> {
        let mut objects = Vec::new();
        for (number, CaseNode { cpu, zone }) in self.nodes.iter().enumerate() {
            objects.push(node(&format!("n{number}"), *cpu, &format!("zone: z{zone}"), ""));
        }
        for (number, &app) in self.pods.iter().enumerate() {
            objects.push(pod(&format!("p{number}, labels: {{app: {}}}", app.name()), &self.pod_spec(app)));
        }
        objects
    }

    fn pod_spec(&self, app: AppIndex) -> String {
        let App { cpu, gib, rule } = *self.app(app);
        let ports = if rule == Rule::Port { "{containerPort: 80, hostPort: 80}" } else { "" };
        let rule = match rule {
            Rule::Free | Rule::Port => String::new(),
            Rule::Zone(zone) => format!("nodeSelector: {{zone: z{zone}}}"),
            Rule::Avoids(other) => required("podAntiAffinity", &other.name(), ""),
            Rule::Follows(other) => required("podAffinity", &other.name(), ""),
            Rule::Spread { by_zone: false } => spread_by_host(&app.name()),
            Rule::Spread { by_zone: true } => spread_by_host(&app.name()).replace("kubernetes.io/hostname", "zone"),
        };
        let main = format!("name: main, ports: [{ports}], resources: {{requests: {{cpu: {cpu}, memory: {gib}Gi}}}}");
        format!("containers: [{{{main}}}], {rule}")
    }

    /// Whether every pod fits and keeps its rule, in a cluster of only the nodes that are used.
    fn is_valid(&self, node_of_each_pod: &[NodeIndex]) -> bool {
        let all: Vec<_> = self.pods.iter().zip(node_of_each_pod).map(|(&app, &node)| Placed { app, node }).collect();
        (0..all.len()).all(|position| {
            let mut others = all.clone();
            let pod = others.remove(position);
            self.has_room(pod.node, &all) && self.keeps_its_rule(pod, &others, &all)
        })
    }

    fn has_room(&self, node: NodeIndex, all: &[Placed]) -> bool {
        let apps = || all.iter().filter(|pod| pod.node == node).map(|pod| self.app(pod.app));
        apps().count() <= 4
            && apps().map(|app| app.cpu).sum::<u32>() <= self.node(node).cpu
            && apps().map(|app| app.gib).sum::<u32>() <= 8
    }

    fn keeps_its_rule(&self, pod: Placed, others: &[Placed], all: &[Placed]) -> bool {
        let mut neighbours = others.iter().filter(|other| other.node == pod.node);
        match self.app(pod.app).rule {
            Rule::Free => true,
            Rule::Port => neighbours.all(|other| self.app(other.app).rule != Rule::Port),
            Rule::Zone(wanted) => self.node(pod.node).zone == wanted,
            Rule::Avoids(app) => neighbours.all(|other| other.app != app),
            Rule::Follows(app) => neighbours.any(|other| other.app == app),
            Rule::Spread { by_zone } => {
                let share_a_domain = |a, b| if by_zone { self.node(a).zone == self.node(b).zone } else { a == b };
                let replicas = || all.iter().filter(|other| other.app == pod.app);
                let n_in_domain_of = |node| replicas().filter(|replica| share_a_domain(replica.node, node)).count();
                all.iter().all(|other| n_in_domain_of(pod.node) <= n_in_domain_of(other.node) + 1)
            }
        }
    }

    /// Returns the fewest nodes of any valid placement, by trying them all.
    fn optimum(&self) -> Option<usize> {
        let n_pods = self.pods.len();
        let mut best = None;
        // Each pair of bits is the node of one pod.
        for bits in 0..1usize << (2 * n_pods) {
            let places: Vec<_> = (0..n_pods).map(|pod| NodeIndex((bits >> (2 * pod)) % 4)).collect();
            let n_nodes = (0..4).map(NodeIndex).filter(|node| places.contains(node)).count();
            if best.is_none_or(|best| n_nodes < best) && self.is_valid(&places) {
                best = Some(n_nodes);
            }
        }
        best
    }
}

/// Reads the number from a name such as `p3` or `n0`.
fn number_in(name: &str) -> usize {
    name[1..].parse().unwrap()
}

#[test]
fn packings_are_valid_and_the_optimum_lies_between_the_bound_and_the_answer() {
    let mut rng = Rng::with_seed(1);
    let mut n_possible = 0;
    let mut n_solved = 0;
    let mut n_optimal = 0;
    for _ in 0..40 {
        let case = Case::new(&mut rng);
        let packing = pack("", &case.objects());
        let optimum = case.optimum();
        n_possible += usize::from(optimum.is_some());
        if !packing.is_complete() {
            continue;
        }
        let mut places = vec![NodeIndex(usize::MAX); case.pods.len()];
        for packed in &packing.pods {
            assert!(packing.kept.contains(&packed.node), "{case:?}");
            places[number_in(&packed.pod.meta.name)] = NodeIndex(number_in(&packed.node));
        }
        assert!(case.is_valid(&places), "{case:?}: {places:?}");
        let (n_nodes, bound) = figures(&packing);
        let is_in_range = optimum.is_some_and(|optimum| (bound..=n_nodes).contains(&optimum));
        assert!(is_in_range, "{case:?}: {bound} {optimum:?} {n_nodes}");
        n_solved += 1;
        n_optimal += usize::from(optimum == Some(n_nodes));
    }
    // It is a heuristic, so it may miss the odd one.
    assert!(n_solved >= 25 && n_optimal + 1 >= n_possible, "{n_possible} {n_solved} {n_optimal}");
}

#[test]
fn no_node_is_spare_that_would_hold_a_pending_pod() {
    // The scheduler spreads the small pods over every large node, so the large pods find no room.
    let objects = [deployment("small", 120, &cpu("1")), deployment("large", 30, &cpu("15"))];
    let packing = pack("40:cpu=16,name=large 40:cpu=4,name=small", &objects);
    assert_eq!((packing.unplaced.len(), figures(&packing), packing.is_out_of_steps), (0, (36, 36), false));
}
