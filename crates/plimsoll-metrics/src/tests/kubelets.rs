//! The whole collector, against kubelets on loopback.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use plimsoll_client::Trust;
use plimsoll_model::CPU;
use tokio::net::TcpListener;

use super::mock::{Answer, Authority, Cluster, eventually};
use super::*;
use crate::Collector;
use crate::failure::Cause;

const HUGE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 1000000000\r\n\r\n";
const STREAM: &str = "HTTP/1.1 200 OK\r\n\r\n";

/// No scrape times out while a test lasts, so nothing that a test sees was waiting for that.
fn patient() -> Scraping {
    Scraping { resolution: Duration::from_millis(100), timeout: Duration::from_secs(3600), ..settings() }
}

/// Each reply is a second later than the last, and has these pods using these cores.
fn kubelet(pods: &[(&str, f64)]) -> impl Fn(&str) -> Answer + use<> {
    let (n_replies, pods) =
        (AtomicU32::new(0), Vec::from_iter(pods.iter().map(|(pod, cores)| (pod.to_string(), *cores))));
    move |_: &str| {
        let at = f64::from(n_replies.fetch_add(1, Relaxed));
        let lines = pods.iter().map(|(pod, cores)| app_lines(pod, at, at * cores));
        Answer::Whole(200, node_lines(at, at) + &String::from_iter(lines))
    }
}

/// With a pod of the same name.
fn add_node(collector: &Collector, name: &str, port: u16) {
    collector.handle_applied(&node_with(name, |node| node.kubelet_port = Some(port)));
    collector.handle_applied(&pod(name, name));
}

/// Returns all the news so far.
fn start(collector: &Collector) -> Arc<Mutex<Vec<Key>>> {
    let (collector, news) = (collector.clone(), Arc::<Mutex<Vec<Key>>>::default());
    let heard = news.clone();
    tokio::spawn(async move { collector.run(move |pods| heard.lock().unwrap().extend_from_slice(pods)).await });
    news
}

fn millicores(collector: &Collector, pod: &str) -> Option<i64> {
    collector.pod_usage(&key(pod)).map(|usage| usage.containers[0].1.amount(CPU))
}

fn cause(collector: &Collector, node: &str) -> Option<Cause> {
    collector.store().failing().find(|(name, _)| *name == node).map(|(_, failure)| failure.cause)
}

#[tokio::test]
async fn bad_kubelets_harm_no_other_nodes_metrics() {
    let cluster = Cluster::new().await;
    let (collector, ca, ip) = (cluster.collector(patient()).await, &cluster.authority, "127.0.0.1");
    let comment = |len| "#".repeat(len) + "\n";
    let bad = [
        ("garbage", Some(Cause::Garbage), ca.serve(ip, |_| Answer::Whole(200, "<html>".into())).await),
        ("not-http", Some(Cause::Garbage), ca.serve(ip, |_| Answer::Raw("\0\0", "\0".into(), Duration::MAX)).await),
        ("huge", Some(Cause::TooLarge), ca.serve(ip, move |_| Answer::Raw(HUGE, comment(1), Duration::MAX)).await),
        (
            "flood",
            Some(Cause::TooLarge),
            ca.serve(ip, move |_| Answer::Raw(STREAM, comment(8000).repeat(64), Duration::ZERO)).await,
        ),
        (
            "one-line",
            Some(Cause::Garbage),
            ca.serve(ip, |_| Answer::Raw(STREAM, "a".repeat(4000), Duration::ZERO)).await,
        ),
        ("trickle", None, ca.serve(ip, move |_| Answer::Raw(STREAM, comment(1), Duration::from_millis(50))).await),
        ("silent", None, ca.serve(ip, |_| Answer::Never).await),
        ("forbidden", Some(Cause::Forbidden), ca.serve(ip, |_| Answer::Whole(403, String::new())).await),
        ("redirect", Some(Cause::Status), ca.serve(ip, |_| Answer::Whole(302, String::new())).await),
        ("stranger", Some(Cause::Untrusted), Authority::new("other").serve(ip, kubelet(&[("stranger", 1.0)])).await),
        ("misnamed", Some(Cause::WrongName), ca.serve("localhost", kubelet(&[("misnamed", 1.0)])).await),
    ];
    bad.iter().for_each(|(name, _, mock)| add_node(&collector, name, mock.port));
    let (good, liar) = (ca.serve(ip, kubelet(&[("good", 0.25)])).await, ca.serve(ip, kubelet(&[("good", 9.0)])).await);
    add_node(&collector, "good", good.port);
    add_node(&collector, "liar", liar.port);

    let news = start(&collector);
    for (name, expected, mock) in &bad {
        eventually(name, || mock.n_connections() > 0 && cause(&collector, name) == *expected).await;
    }
    let n_news = news.lock().unwrap().len();
    eventually("more news", || news.lock().unwrap().len() > n_news && collector.store().node("liar").is_some()).await;
    assert_eq!(millicores(&collector, "good"), Some(250));
    assert!(news.lock().unwrap().iter().all(|pod| *pod == key("good")));
    assert_eq!((collector.store().nodes().count(), good.n_connections()), (2, 1));
}

#[tokio::test]
async fn more_silent_nodes_than_places_do_not_starve_a_healthy_one() {
    let cluster = Cluster::new().await;
    let collector = cluster.collector(patient()).await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (0..100).for_each(|i| add_node(&collector, &format!("dead-{i}"), silent.local_addr().unwrap().port()));
    add_node(&collector, "last", cluster.authority.serve("127.0.0.1", kubelet(&[("last", 0.5)])).await.port);
    start(&collector);
    eventually("usage", || millicores(&collector, "last") == Some(500)).await;
}

#[tokio::test]
async fn a_kubelet_that_never_finishes_is_given_up_on() {
    let cluster = Cluster::new().await;
    let collector = cluster.collector(Scraping { timeout: Duration::from_millis(100), ..patient() }).await;
    let trickle = cluster.authority.serve("127.0.0.1", |_| Answer::Raw(STREAM, "\n".into(), Duration::from_millis(10)));
    add_node(&collector, "a", trickle.await.port);
    start(&collector);
    eventually("a timeout", || cause(&collector, "a") == Some(Cause::Timeout)).await;
}

#[tokio::test]
async fn another_authority_is_trusted_only_by_a_flag() {
    let (cluster, other) = (Cluster::new().await, Authority::new("other"));
    let (path, mock) = (cluster.folder.path().join("other"), other.serve("127.0.0.1", kubelet(&[])).await);
    let by_file = Trust { authority: Some(path.clone()), ..Trust::default() };
    let error = Collector::new(&Scraping { trust: by_file.clone(), ..patient() }, &cluster.client).await.err().unwrap();
    assert!(format!("{error:#}").contains(&format!("cannot read {}", path.display())), "{error:#}");

    std::fs::write(path, other.0.pem()).unwrap();
    for trust in [by_file, Trust { is_insecure: true, ..Trust::default() }] {
        let collector = cluster.collector(Scraping { trust, ..patient() }).await;
        add_node(&collector, "a", mock.port);
        start(&collector);
        eventually("usage", || collector.store().node("a").is_some()).await;
    }
}

#[tokio::test]
async fn a_token_that_is_refused_is_read_again() {
    let (cluster, honest) = (Cluster::new().await, kubelet(&[("a", 1.0)]));
    let collector = cluster.collector(patient()).await;
    let picky = move |head: &str| match head.contains("authorization: Bearer second\r\n") {
        true => honest(head),
        false => Answer::Whole(401, String::new()),
    };
    add_node(&collector, "a", cluster.authority.serve("127.0.0.1", picky).await.port);
    std::fs::write(cluster.folder.path().join("token"), "second").unwrap();
    start(&collector);
    eventually("usage", || millicores(&collector, "a") == Some(1000)).await;
}

#[tokio::test]
async fn kubelets_are_left_alone_only_if_another_server_answers_for_the_api() {
    for (code, body, is_scraping) in [(200, "{}", false), (200, r#"{"servedBy": "plimsoll"}"#, true), (503, "", true)] {
        let cluster = Cluster::answering(move |_| Answer::Whole(code, body.into())).await;
        let (collector, mock) =
            (cluster.collector(patient()).await, cluster.authority.serve("127.0.0.1", kubelet(&[])).await);
        add_node(&collector, "a", mock.port);
        start(&collector);
        eventually(body, || if is_scraping { mock.n_connections() > 0 } else { !collector.is_scraping() }).await;
        assert_eq!((collector.is_scraping(), collector.store().is_scraped("a")), (is_scraping, is_scraping));
    }
}
