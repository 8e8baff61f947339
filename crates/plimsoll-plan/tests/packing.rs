//! `capacity --fewest-nodes`.

mod common;

use common::*;
use fastrand::Rng;
use plimsoll_plan::{Packing, Settings, Tie};

fn pack(nodes: &str, objects: &[String]) -> Packing {
    let (input, settings) = (input(nodes, objects), Settings::default());
    plimsoll_plan::settle(&input, &settings, &mut |_, _| {}).unwrap().fewest_nodes(&mut |_, _| {})
}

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
    assert_eq!((figures(&packing), packing.removable.len(), packing.seats.len()), ((9, 9), 5, 30));
}

#[test]
fn daemons_take_room_on_the_nodes_that_stay_and_go_with_the_rest() {
    let objects = [workload("DaemonSet", "agent", "", &cpu("1")), deployment("web", 7, &cpu("1"))];
    let packing = pack("5:cpu=4,memory=1Gi", &objects);
    assert_eq!(figures(&packing), (3, 3));
    assert_eq!(packing.seats.iter().filter(|it| it.tie == Some(Tie::Resident)).count(), 3);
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
    let mut objects = Vec::from_iter(["a", "b", "c"].into_iter().flat_map(|it| [node(it, 3, "", ""), mirror(it)]));
    objects.push(deployment("web", 3, &cpu("1")));
    assert_eq!(figures(&pack("", &objects)), (2, 2));
}

#[test]
fn pending_pods_are_held_if_moving_others_makes_room_and_reported_if_not() {
    let objects = [deployment("web", 4, &cpu("1")), pod("large", &cpu("4")), pod("huge", &cpu("5"))];
    assert_eq!(counts(&plan("2:cpu=4,memory=1Gi", &objects)), (4, 2));
    let packing = pack("2:cpu=4,memory=1Gi", &objects);
    let unplaced = Vec::from_iter(packing.unplaced.iter().map(|(pod, _)| pod.meta.name.as_str()));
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Free,
    Port,
    Zone(u32),
    Avoids(usize),
    Follows(usize),
    Spread { by_zone: bool },
}

/// A cluster small enough to try every placement of, with rules that are checked without the scheduler.
#[derive(Debug)]
struct Case {
    /// CPU and zone.
    nodes: Vec<(u32, u32)>,
    /// CPU, GiB and rule.
    apps: Vec<(u32, u32, Rule)>,
    /// The app of each.
    pods: Vec<usize>,
}

impl Case {
    fn new(rng: &mut Rng) -> Self {
        let nodes = (0..4).map(|_| (rng.u32(4..10), rng.u32(..2))).collect();
        let apps = Vec::from_iter((0..3).map(|app| {
            let rule = match rng.u8(..8) {
                0 => Rule::Port,
                1 => Rule::Zone(rng.u32(..2)),
                2 => Rule::Avoids(rng.usize(..3)),
                3 if app > 0 => Rule::Follows(rng.usize(..app)),
                4 | 5 => Rule::Spread { by_zone: rng.bool() },
                _ => Rule::Free,
            };
            (rng.u32(1..5), rng.u32(1..5), rule)
        }));
        Self { nodes, apps, pods: [0, 1, 2].into_iter().chain((0..3).map(|_| rng.usize(..3))).collect() }
    }

    fn objects(&self) -> Vec<String> {
        let nodes = self.nodes.iter().enumerate();
        let nodes = nodes.map(|(i, (cpu, zone))| node(&format!("n{i}"), *cpu, &format!("zone: z{zone}"), ""));
        let pods = self.pods.iter().enumerate().map(|(i, app)| {
            let ((cpu, gib, rule), name) = (self.apps[*app], format!("a{app}"));
            let ports = if rule == Rule::Port { "{containerPort: 80, hostPort: 80}" } else { "" };
            let rule = match rule {
                Rule::Free | Rule::Port => String::new(),
                Rule::Zone(zone) => format!("nodeSelector: {{zone: z{zone}}}"),
                Rule::Avoids(other) => required("podAntiAffinity", &format!("a{other}"), ""),
                Rule::Follows(other) => required("podAffinity", &format!("a{other}"), ""),
                Rule::Spread { by_zone: false } => spread_by_host(&name),
                Rule::Spread { by_zone: true } => spread_by_host(&name).replace("kubernetes.io/hostname", "zone"),
            };
            let main =
                format!("name: main, ports: [{ports}], resources: {{requests: {{cpu: {cpu}, memory: {gib}Gi}}}}");
            pod(&format!("p{i}, labels: {{app: {name}}}"), &format!("containers: [{{{main}}}], {rule}"))
        });
        nodes.chain(pods).collect()
    }

    /// On the cluster of the nodes that `places` uses.
    fn is_valid(&self, places: &[usize]) -> bool {
        let app = |pod: usize| self.apps[self.pods[pod]];
        (0..places.len()).all(|pod| {
            let (node, zone) = (places[pod], |node: usize| self.nodes[node].1);
            let here = || (0..places.len()).filter(|other| places[*other] == node);
            let others = || here().filter(|other| *other != pod);
            here().count() <= 4
                && here().map(|it| app(it).0).sum::<u32>() <= self.nodes[node].0
                && here().map(|it| app(it).1).sum::<u32>() <= 8
                && match app(pod).2 {
                    Rule::Free => true,
                    Rule::Port => others().all(|it| app(it).2 != Rule::Port),
                    Rule::Zone(wanted) => zone(node) == wanted,
                    Rule::Avoids(app) => others().all(|it| self.pods[it] != app),
                    Rule::Follows(app) => others().any(|it| self.pods[it] == app),
                    Rule::Spread { by_zone } => {
                        let is_with = |a: usize, b: usize| if by_zone { zone(a) == zone(b) } else { a == b };
                        let peers = || (0..places.len()).filter(|it| self.pods[*it] == self.pods[pod]);
                        let count = |node: usize| peers().filter(|it| is_with(places[*it], node)).count();
                        places.iter().all(|other| count(node) <= count(*other) + 1)
                    }
                }
        })
    }

    fn optimum(&self) -> Option<usize> {
        let (mut best, mut places) = (None, vec![0; self.pods.len()]);
        for code in 0..1usize << (2 * places.len()) {
            places.iter_mut().enumerate().for_each(|(pod, place)| *place = (code >> (2 * pod)) % 4);
            let n_nodes = (0..4).filter(|node| places.contains(node)).count();
            if best.is_none_or(|best| n_nodes < best) && self.is_valid(&places) {
                best = Some(n_nodes);
            }
        }
        best
    }
}

#[test]
fn packings_are_valid_and_the_optimum_lies_between_the_bound_and_the_answer() {
    let (mut rng, mut n_solved, mut n_optimal, mut n_possible) = (Rng::with_seed(1), 0, 0, 0);
    for _ in 0..40 {
        let case = Case::new(&mut rng);
        let (packing, optimum) = (pack("", &case.objects()), case.optimum());
        n_possible += usize::from(optimum.is_some());
        if !packing.is_complete() {
            continue;
        }
        let mut places = vec![usize::MAX; case.pods.len()];
        for seat in &packing.seats {
            assert!(packing.kept.contains(&seat.node), "{case:?}");
            places[seat.pod.meta.name[1..].parse::<usize>().unwrap()] = seat.node[1..].parse().unwrap();
        }
        assert!(case.is_valid(&places), "{case:?}: {places:?}");
        let (n_nodes, bound) = figures(&packing);
        assert!(optimum.is_some_and(|it| (bound..=n_nodes).contains(&it)), "{case:?}: {bound} {optimum:?} {n_nodes}");
        n_solved += 1;
        n_optimal += usize::from(optimum == Some(n_nodes));
    }
    // It is a heuristic, so it may miss the odd one.
    assert!(n_solved >= 25 && n_optimal + 1 >= n_possible, "{n_possible} {n_solved} {n_optimal}");
}
