use plimsoll_model::OS_LABEL;

use super::*;
use crate::failure::{Cause, Complaints};
use crate::series::Usage;

fn one_pod() -> Store {
    store_of(&[node("a"), pod("web", "a")])
}

fn usage(store: &Store) -> Option<Usage> {
    store.pod(&key("web"))?.usage().map(|containers| Usage::total(&containers))
}

/// The millicores of the pod `web` after each reply. They come a second apart.
fn millicores<const N: usize>(mut store: Store, replies: [String; N]) -> [Option<i64>; N] {
    std::array::from_fn(|i| {
        scrape(&mut store, i as f64, &replies[i]);
        usage(&store).map(|usage| usage.nanocores / 1_000_000)
    })
}

fn app(at: f64, cpu_seconds: f64) -> String {
    app_lines("web", at, cpu_seconds)
}

#[test]
fn a_rate_is_over_the_samples_own_times_and_is_news_once() {
    let mut store = one_pod();
    assert_eq!(scrape(&mut store, 0.0, &app(-8.0, 100.0)), []);
    assert_eq!(scrape(&mut store, 3.0, &app(2.0, 105.0)), [key("web")]);
    assert_eq!(scrape(&mut store, 4.0, &app(2.0, 105.0)), []);
    let window = Duration::from_secs(10);
    assert_eq!(usage(&store), Some(Usage { timestamp: time(2.0), window, nanocores: 500_000_000, bytes: 1 << 20 }));
}

#[test]
fn a_sample_on_the_heels_of_the_last_waits_for_a_longer_window() {
    let replies = [app(0.0, 1.0), app(1.0, 2.0), app(1.01, 2.5), app(2.0, 2.5)];
    assert_eq!(millicores(one_pod(), replies), [None, Some(1000), Some(1000), Some(500)]);
}

#[test]
fn no_rate_spans_a_restart_a_reset_or_a_step_back_of_the_clock() {
    let restarted = |at, cpu_seconds| container_lines("web", "app", [1.5, at], cpu_seconds, 1);
    for (third, fourth) in [
        (restarted(2.0, 7.0), restarted(3.0, 7.25)),
        (app(2.0, 1.0), app(3.0, 1.25)),
        (app(-50.0, 7.0), app(-49.0, 7.25)),
        (app(2.0, 1e9), app(3.0, 1e9 + 0.25)),
    ] {
        let replies = [app(0.0, 5.0), app(1.0, 6.0), third, fourth];
        assert_eq!(millicores(one_pod(), replies), [None, Some(1000), None, Some(250)]);
    }
}

#[test]
fn a_young_container_has_a_rate_from_its_first_sample() {
    let at_age = |age: f64| millicores(one_pod(), [container_lines("web", "app", [-age, 0.0], 5.0, 1)])[0];
    assert_eq!([2.0, 20.0, 600.0].map(at_age), [None, Some(250), None]);
}

#[test]
fn an_idle_container_does_not_hide_its_pod_but_one_without_a_rate_yet_does() {
    let with_log = |at| app(at, at) + &container_lines("web", "log", [1.0, at], 0.0, 0);
    let replies = [app(0.0, 0.0), app(1.0, 1.0), with_log(2.0), with_log(3.0), app(4.0, 4.0)];
    assert_eq!(millicores(one_pod(), replies), [None, Some(1000), None, Some(1000), Some(1000)]);
}

#[test]
fn the_zeros_of_windows_are_no_figures() {
    let windows = node_with("a", |node| node.meta.labels = node.meta.labels.with([(OS_LABEL, "windows")]));
    let store = || store_of(&[windows.clone(), pod("web", "a")]);
    let replies = [app(0.0, 0.0), app(1.0, 50.0), app(2.0, 51.0), app(3.0, 0.0), app(4.0, 52.0)];
    assert_eq!(millicores(store(), replies), [None, None, Some(1000), Some(1000), Some(500)]);

    let mut store = store();
    for (at, bytes) in [(1.0, 7), (2.0, 8), (3.0, 0)] {
        scrape(&mut store, at, &container_lines("web", "app", [-1000.0, at], at, bytes));
    }
    assert_eq!(usage(&store).map(|usage| (usage.timestamp, usage.bytes)), Some((time(3.0), 8)));
}

#[test]
fn a_pod_made_again_under_its_name_inherits_nothing() {
    let mut store = one_pod();
    scrape(&mut store, 0.0, &app(0.0, 1.0));
    scrape(&mut store, 1.0, &app(1.0, 2.0));
    let sent = store.poll_scrape(Duration::MAX).unwrap();
    store.handle_applied(&pod_with("web", "a", |pod| pod.meta.uid = "second".into()));
    assert_eq!(usage(&store), None);
    store.handle_outcome(&sent.node, parse(sent.roster, app(2.0, 3.0)), Span { sent: time(2.0), ended: time(2.0) });
    assert_eq!(millicores(store, [app(3.0, 4.0), app(4.0, 4.5)]), [None, Some(500)]);
}

#[test]
fn a_kubelet_speaks_only_for_the_running_pods_of_its_own_node() {
    let pending = pod_with("web", "a", |pod| pod.status.phase = Some(Phase::Pending));
    for (web, expected) in [(pod("web", "a"), Some(1000)), (pod("web", "b"), None), (pending, None)] {
        assert_eq!(millicores(store_of(&[node("a"), web]), [app(0.0, 1.0), app(1.0, 2.0)]), [None, expected]);
    }
}

#[test]
fn usage_outlasts_a_failure_but_not_a_dead_node_or_a_stuck_kubelet() {
    // Of a young container, which could get a rate from the stuck sample alone.
    let last = node_lines(1.0, 2.0) + &container_lines("web", "app", [-20.0, 1.0], 2.0, 1);
    for reply in ["<garbage>", &last] {
        let mut store = one_pod();
        scrape(&mut store, 0.0, &node_lines(0.0, 1.0));
        scrape(&mut store, 1.0, &last);
        let mut after = |at| (scrape(&mut store, at, reply).len(), usage(&store).is_some(), store.node("a").is_some());
        let expected = [(0, true, true), (0, true, true), (1, false, false), (0, false, false)];
        assert_eq!([2.0, 60.0, 62.0, 70.0].map(&mut after), expected);
    }
}

#[test]
fn a_node_that_goes_takes_its_usage_along_even_during_a_scrape() {
    let mut store = one_pod();
    scrape(&mut store, 0.0, &app(0.0, 1.0));
    scrape(&mut store, 1.0, &app(1.0, 2.0));
    let sent = store.poll_scrape(Duration::MAX).unwrap();
    store.handle_deleted(&node("a"));
    store.handle_outcome(&sent.node, parse(sent.roster, app(2.0, 3.0)), Span { sent: time(2.0), ended: time(2.0) });
    assert_eq!(store.poll_news(), [key("web")]);
    assert_eq!((usage(&store), store.poll_timeout(), store.is_scraped("a")), (None, None, false));
}

#[test]
fn the_flags_pick_the_nodes_and_their_addresses() {
    let node = node_with("a", |node| {
        node.addresses.insert(0, ("Hostname".into(), "localhost".into()));
        node.kubelet_port = Some(7);
    });
    let address = |settings| {
        let mut store = Store::new(settings);
        store.handle_applied(&node);
        store.set_scraping(true, time(0.0));
        store.poll_scrape(time(0.0)).map(|scrape| scrape.address)
    };
    assert_eq!(address(settings()), Some(Some(("127.0.0.1".into(), 7))));
    let by_name = Scraping { address_types: vec!["Hostname".into()], uses_status_port: false, ..settings() };
    assert_eq!(address(by_name), Some(Some(("localhost".into(), 10250))));
    assert_eq!(address(Scraping { address_types: vec!["ExternalIP".into()], ..settings() }), Some(None));
    assert_eq!(address(Scraping { node_selector: "pool=b".parse().unwrap(), ..settings() }), None);
}

#[test]
fn it_is_warm_once_each_node_has_had_its_chance() {
    let warmth = |replies: [String; 2]| {
        let mut store = one_pod();
        replies.map(|reply| {
            scrape(&mut store, 1.0, &reply);
            store.is_warm(time(1.0))
        })
    };
    assert_eq!(warmth([0.0, 1.0].map(|at| node_lines(at, at) + &app(at, at))), [false, true]);
    assert_eq!(warmth([0.0, 1.0].map(|at| node_lines(at, at))), [false, false]);
    assert_eq!(warmth(["<".into(), "<".into()]), [false, true]);
    assert_eq!([39.0, 40.0].map(|at| one_pod().is_warm(time(at))), [false, true]);
}

#[test]
fn a_cause_is_told_once_for_all_its_nodes_with_its_cure() {
    let (mut complaints, failure) = (Complaints::default(), Cause::Untrusted.because("bad\nissuer"));
    let nodes = ["a", "b", "c"].map(Into::into);
    let [warnings, _] = complaints.update(nodes.iter().map(|node| (node, &failure)));
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    let parts = ["node a and 2 more", "(bad issuer)", "serverTLSBootstrap", "--kubelet-certificate-authority"];
    assert!(parts.iter().all(|part| warning.contains(part)), "{warning}");
    assert_eq!(complaints.update([(&nodes[1], &failure)].into_iter()).map(|lines| lines.len()), [0, 0]);
    assert_eq!(complaints.update([].into_iter()).map(|lines| lines.len()), [0, 1]);
}
