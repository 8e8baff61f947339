//! The API over TLS. Whom RBAC lets in is for the end-to-end tests, which have an API server.

use http::Request;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use plimsoll_client::Trust;
use plimsoll_model::{CPU, MEMORY};
use plimsoll_serve::{Access, Reply, Tls};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use super::mock::Cluster;
use super::*;
use crate::Collector;
use crate::api::ROOT;

struct Site {
    collector: Collector,
    sender: Mutex<SendRequest<Empty<&'static [u8]>>>,
}

impl Site {
    /// With a client whose certificate has this group, or who has none.
    async fn new(group: Option<&str>) -> Self {
        let cluster = Cluster::new().await;
        let collector = cluster.collector(settings()).await;
        let mut store = store_of(&[node("a"), pod("web", "a"), pod("db", "a"), pod("apps/web", "a"), pod("new", "a")]);
        for at in [0.0, 1.5] {
            let log = container_lines("web", "log", [-1000.0, at * 41.0 - 61.0], at * 41.0 * 0.000_001_5, 1024);
            let apps = ["web", "db", "apps/web"].map(|pod| app_lines(pod, at, at / 4.0));
            scrape(&mut store, at, &(node_lines(at, at * 2.0) + &apps.concat() + &log));
        }
        *collector.store() = store;

        let (mut params, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::OrganizationName, group.unwrap_or("servers"));
        let pems = [params.signed_by(&key, &cluster.authority.0).unwrap().pem(), key.serialize_pem()];
        let paths = ["certificate", "key"].map(|name| cluster.folder.path().join(name));
        paths.iter().zip(&pems).for_each(|(path, pem)| std::fs::write(path, pem).unwrap());
        let trust = Trust { identity: group.map(|_| paths.into()), ..Trust::default() };
        let tls = cluster.client.credentials(&trust).await.unwrap().tls;

        let server = Tls::new(&pems[0], &pems[1], &cluster.authority.0.pem()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, shared) =
            (listener.local_addr().unwrap().port(), Arc::new((collector.clone(), Access::new(&cluster.client))));
        let answer = move |request| {
            let shared = shared.clone();
            async move { shared.0.answer(&request, &shared.1).await.unwrap_or(Reply::text(http::StatusCode::GONE, "null")) }
        };
        tokio::spawn(async move { server.serve(&listener, answer).await });
        let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        let stream = TlsConnector::from(tls).connect("127.0.0.1".try_into().unwrap(), stream).await.unwrap();
        let (sender, driver) = handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(driver);
        Self { collector, sender: sender.into() }
    }

    async fn admin() -> Self {
        Self::new(Some("system:masters")).await
    }

    /// A path that is not absolute is under the API's root.
    async fn ask(&self, method: &str, path: &str, accept: &str) -> (u16, Value) {
        let mut sender = self.sender.lock().await;
        sender.ready().await.unwrap();
        let path = if path.starts_with('/') { path.into() } else { format!("{ROOT}/{path}") };
        let request = Request::builder().method(method).uri(path).header("accept", accept).body(Empty::<&[u8]>::new());
        let (head, body) = sender.send_request(request.unwrap()).await.unwrap().into_parts();
        (head.status.as_u16(), serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
    }

    async fn get(&self, path: &str) -> Value {
        self.ask("GET", path, "application/vnd.kubernetes.protobuf, */*").await.1
    }
}

#[tokio::test]
async fn objects_have_the_fields_of_metrics_server() {
    let site = Site::admin().await;
    let mut pod = site.get("namespaces/default/pods/web").await;
    assert!(pod["metadata"].as_object_mut().unwrap().remove("creationTimestamp").is_some());
    let expected = json!({
        "kind": "PodMetrics", "apiVersion": "metrics.k8s.io/v1beta1",
        "metadata": {"name": "web", "namespace": "default", "labels": {"app": "web"}},
        "timestamp": "2027-01-15T08:00:00Z", "window": "1m1.5s",
        "containers": [
            {"name": "app", "usage": {"cpu": "250m", "memory": "1Mi"}},
            {"name": "log", "usage": {"cpu": "1500n", "memory": "1Ki"}},
        ],
    });
    assert_eq!(pod, expected);
    let usage = site.collector.pod_usage(&key("web")).unwrap();
    let amounts = usage.containers.iter().map(|(_, it)| [it.amount(CPU), it.amount(MEMORY)]);
    assert_eq!((usage.timestamp, amounts.collect()), (time(0.5), vec![[250, 1 << 20], [1, 1024]]));

    let nodes = site.get("nodes?limit=500").await;
    assert_eq!(nodes["kind"], "NodeMetricsList");
    assert_eq!(nodes["items"][0]["usage"], json!({"cpu": "2", "memory": "1Gi"}));
}

#[tokio::test]
async fn lists_are_sorted_and_narrowed_by_namespace_and_selectors() {
    let site = Site::admin().await;
    for (path, expected) in [
        ("pods", "apps/web default/db default/web"),
        ("namespaces/apps/pods/", "apps/web"),
        ("namespaces/app/pods", ""),
        ("pods?labelSelector=app+in+%28db%2Cnew%29", "default/db"),
        ("pods?fieldSelector=metadata.name%3D%3Dweb,metadata.namespace!=apps&watch=false", "default/web"),
        ("nodes?fieldSelector=metadata.name=b", ""),
    ] {
        let list = site.get(path).await;
        let name = |item: &Value| ["namespace", "name"].map(|it| item["metadata"][it].as_str().unwrap()).join("/");
        assert_eq!(Vec::from_iter(list["items"].as_array().unwrap().iter().map(name)).join(" "), expected, "{path}");
    }
}

#[tokio::test]
async fn a_table_sums_the_containers() {
    let (site, accept) = (Site::admin().await, "application/json;as=Table;v=v1;g=meta.k8s.io,application/json");
    let (_, table) = site.ask("GET", "namespaces/default/pods/web", accept).await;
    assert_eq!(table["rows"][0]["cells"], json!(["web", "250001500n", "1025Ki", "1m1.5s"]));
    assert_eq!(table["rows"][0]["object"]["metadata"]["namespace"], "default");
    assert_eq!(table["columnDefinitions"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn what_cannot_be_served_gets_a_status() {
    let site = Site::admin().await;
    let many = format!("pods?labelSelector={}", ["a"; 101].join(","));
    for (method, path, code, message) in [
        ("GET", "namespaces/default/pods/new", 404, r#"podmetrics.metrics.k8s.io "default/new" not found"#),
        ("GET", "nodes/b", 404, r#"nodemetrics.metrics.k8s.io "b" not found"#),
        ("GET", "namespaces//pods", 404, "could not find"),
        ("GET", "pods?watch=true", 405, "watch is not supported"),
        ("DELETE", "nodes/a", 405, "delete is not supported"),
        ("GET", "pods?labelSelector=a+in", 400, "unable to parse requirement"),
        ("GET", "pods?fieldSelector=spec.nodeName=a", 400, r#""spec.nodeName" is not a known field selector"#),
        ("GET", &many, 400, "100 terms"),
    ] {
        let (status, body) = site.ask(method, path, "*/*").await;
        assert_eq!((status, &body["code"], &body["kind"]), (code, &json!(code), &json!("Status")), "{path}");
        assert!(body["message"].as_str().unwrap().contains(message), "{body}");
    }
}

#[tokio::test]
async fn while_standing_aside_it_serves_no_usage_but_can_still_be_recognised() {
    let site = Site::admin().await;
    site.collector.store().set_scraping(false, time(2.0));
    assert_eq!(site.collector.store().poll_news().len(), 3);
    assert_eq!(site.get("nodes").await["reason"], "ServiceUnavailable");
    assert!(crate::api::is_ours(&site.get(ROOT).await));
}

#[tokio::test]
async fn discovery_comes_in_the_form_that_is_asked_for() {
    let site = Site::admin().await;
    let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
    assert_eq!(
        site.ask("GET", "/apis", accept).await.1["items"][0]["versions"][0]["resources"][1]["scope"],
        "Namespaced"
    );
    assert_eq!(site.get("/apis").await["groups"][0]["name"], "metrics.k8s.io");
    let index = site.get("/openapi/v3").await;
    for path in ["/openapi/v2", index["paths"][&ROOT[1..]]["serverRelativeURL"].as_str().unwrap()] {
        let document = site.get(path).await;
        let text = document.to_string();
        let links: Vec<_> = text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(!links.is_empty() && links.iter().all(|link| document.pointer(link).is_some()), "{links:?}");
    }
}

#[tokio::test]
async fn nothing_is_served_to_a_stranger_or_when_rights_cannot_be_checked() {
    for (group, code) in [(None, 401), (Some("readers"), 500)] {
        let site = Site::new(group).await;
        for path in ["nodes", "nodes/a", "pods", "namespaces/default/pods/web", ROOT, "/apis", "/openapi/v2"] {
            assert_eq!(site.get(path).await["code"], code, "{path}");
        }
    }
}
