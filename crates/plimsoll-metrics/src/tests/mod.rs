mod api;
mod kubelets;
mod mock;
mod pace;
mod store;
mod text;

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Container, Key, Labels, Meta, Node, Object, Phase, Pod, PodSpec, PodStatus};

use crate::Scraping;
use crate::failure::Failure;
use crate::pace::Span;
use crate::store::Store;
use crate::text::{Parser, Readings, Roster};

/// Tests give their times in seconds since this.
const EPOCH: f64 = 1_800_000_000.0;

fn time(seconds: f64) -> Duration {
    Duration::from_millis(((EPOCH + seconds) * 1000.0).round() as u64)
}

fn settings() -> Scraping {
    Scraping {
        is_served: true,
        resolution: Duration::from_secs(15),
        node_selector: Default::default(),
        address_types: vec!["InternalIP".into(), "Hostname".into()],
        port: 10250,
        uses_status_port: true,
        timeout: Duration::from_secs(10),
        trust: Default::default(),
    }
}

fn node_with(name: &str, change: impl FnOnce(&mut Node)) -> Object {
    let addresses = vec![("InternalIP".into(), "127.0.0.1".into())];
    let mut node = Node { meta: Meta::named("", name), addresses, ..Node::default() };
    change(&mut node);
    Object::Node(node.into())
}

fn node(name: &str) -> Object {
    node_with(name, |_| {})
}

/// `NAME` or `NAMESPACE/NAME`.
fn key(name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    Key { namespace: namespace.into(), name: name.into() }
}

/// Running, with the containers `app` and `log`, and its name as the label `app`.
fn pod_with(name: &str, node: &str, change: impl FnOnce(&mut Pod)) -> Object {
    let Key { namespace, name } = key(name);
    let containers = ["app", "log"].map(|name| Container { name: name.into(), ..Container::default() }).into();
    let mut pod = Pod {
        meta: Meta { labels: Labels::default().with([("app", name.clone())]), ..Meta::named(namespace, name) },
        spec: PodSpec { containers, ..PodSpec::default() }.into(),
        node_name: Some(node.into()),
        status: PodStatus { phase: Some(Phase::Running), ..PodStatus::default() },
    };
    change(&mut pod);
    Object::Pod(Arc::new(pod))
}

fn pod(name: &str, node: &str) -> Object {
    pod_with(name, node, |_| {})
}

fn node_lines(at: f64, cpu_seconds: f64) -> String {
    let at = time(at).as_millis();
    format!("node_cpu_usage_seconds_total {cpu_seconds} {at}\nnode_memory_working_set_bytes 1.073741824e+09 {at}\n")
}

fn container_lines(pod: &str, container: &str, [started, at]: [f64; 2], cpu_seconds: f64, bytes: u64) -> String {
    let (Key { namespace, name }, at) = (key(pod), time(at).as_millis());
    let labels = format!(r#"{{container="{container}",namespace="{namespace}",pod="{name}"}}"#);
    format!(
        "container_cpu_usage_seconds_total{labels} {cpu_seconds} {at}\n\
         container_memory_working_set_bytes{labels} {bytes} {at}\n\
         container_start_time_seconds{labels} {}\n",
        EPOCH + started
    )
}

/// Of the container `app`, which started long ago.
fn app_lines(pod: &str, at: f64, cpu_seconds: f64) -> String {
    container_lines(pod, "app", [-1000.0, at], cpu_seconds, 1 << 20)
}

fn parse(roster: Roster, text: impl AsRef<[u8]>) -> Result<Readings, Failure> {
    let mut parser = Parser::new(roster);
    parser.feed(text.as_ref())?;
    parser.finish()
}

fn store_of(objects: &[Object]) -> Store {
    let mut store = Store::new(settings());
    objects.iter().for_each(|object| store.handle_applied(object));
    store.set_scraping(true, time(0.0));
    store
}

/// Scrapes a store's only node at this time, due or not. Returns the news.
fn scrape(store: &mut Store, at: f64, text: &str) -> Vec<Key> {
    let scrape = store.poll_scrape(Duration::MAX).unwrap();
    store.handle_outcome(&scrape.node, parse(scrape.roster, text), Span { sent: time(at), ended: time(at) });
    store.poll_news()
}
