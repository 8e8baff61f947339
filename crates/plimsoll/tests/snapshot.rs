//! `plimsoll snapshot` and `--live`, against a stand-in for an API server.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::api_server::{Cluster, page, refusal};

fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "uid": name}, "spec": {"containers": [{"name": "c"}]}})
}

#[test]
fn a_failed_page_is_asked_for_again_and_an_expired_token_restarts_the_list() {
    let mut script = vec![
        ("=", page(&[pod("gone")], "old")),
        ("=old", refusal(410)),
        ("=", page(&[pod("b")], "new")),
        ("=new", refusal(500)),
        ("=new", page(&[pod("a")], "")),
    ];
    let cluster = Cluster::new(move |path| {
        if !path.contains("/v1/pods?") {
            return None;
        }
        let (token, answer) = script.remove(0);
        if path.ends_with(token) { answer } else { refusal(400) }
    });
    let text = cluster.run("snapshot -o json", 0, &["wrote 1 node, 2 pods and 0 other objects"]);
    let lines: Vec<_> = text.lines().skip(1).take(4).collect();
    let items: Vec<Value> =
        lines.iter().map(|line| serde_json::from_str(line.trim_end_matches(',')).unwrap()).collect();
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["items"], json!(items));
    assert_eq!(items[0]["kind"], "Snapshot");
    assert_eq!(items[0]["kubernetes"], "v1.34.3");
    assert_eq!([&items[2]["metadata"]["name"], &items[3]["metadata"]["name"]], ["a", "b"]);
}

#[test]
fn a_kind_that_cannot_be_had_is_warned_of_each_time() {
    let cluster = Cluster::new(|path| match path {
        _ if path.contains("/persistentvolumes?") => refusal(403),
        _ if path.contains("/csinodes?") => refusal(404),
        _ => None,
    });
    let words = ["may not list: persistentvolumes", "does not serve: csinodes.storage.k8s.io"];
    for arguments in ["snapshot -o saved.json", "plan -f saved.json", "plan --live"] {
        cluster.run(arguments, 0, &words);
    }
}

#[test]
fn a_failure_leaves_the_old_file_and_says_what_to_do() {
    for (path, code, words) in [
        ("/pods?", 403, "--verb=list --resource=pods"),
        ("/version", 401, "log in"),
        ("/services?", 503, "cannot list services"),
    ] {
        let cluster = Cluster::new(move |asked| refusal(code).filter(|_| asked.contains(path)));
        cluster.write("saved.json", "old");
        cluster.run("snapshot -o saved.json", 2, &[words]);
        assert_eq!(std::fs::read(cluster.0.path().join("saved.json")).unwrap(), b"old");
    }
}

#[test]
fn a_cluster_that_cannot_be_found_is_an_error_with_a_cure() {
    let cluster = Cluster::at(&TcpListener::bind("127.0.0.1:0").unwrap());
    cluster.run("plan --live", 2, &["cannot read the cluster at http://127.0.0.1:", "kubectl cluster-info"]);
    cluster.run("snapshot --kubeconfig absent", 2, &["absent", "--kubeconfig"]);
    cluster.run("snapshot --context other", 2, &["other", "get-contexts"]);
    cluster.run("snapshot -o yaml", 2, &["always JSON"]);
    cluster.run("plan -f x --context c", 2, &["--live"]);
    cluster.run("explain pod/p -f x --kubeconfig kubeconfig", 2, &["--live"]);
}

#[cfg(unix)]
#[test]
fn the_file_is_private_and_a_link_to_it_stays() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let cluster = Cluster::new(|_| None);
    let file = cluster.0.path().join("file");
    let link = cluster.0.path().join("link");
    cluster.write("file", "old");
    symlink(&file, &link).unwrap();
    assert_eq!(cluster.run("snapshot -o link", 0, &["to link"]), "");
    assert!(link.is_symlink() && std::fs::read_to_string(&file).unwrap().contains("Snapshot"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn files_go_on_top_in_the_namespace_of_the_context() {
    let cluster = Cluster::new(|path| page(&[pod("p")], "").filter(|_| path.contains("/v1/pods?")));
    cluster.write("p.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: d}]}}");
    let n_scheduled = |text: String| serde_json::from_str::<Value>(&text).unwrap()["summary"]["scheduled"].clone();
    // The pod is there already, and cannot get another container.
    assert_eq!(n_scheduled(cluster.run("plan --live -f p.yaml -o json", 1, &["Pod/p stays as it is"])), 1);
    cluster.write(
        "same.yaml",
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": pod("p")["spec"]}).to_string(),
    );
    assert_eq!(n_scheduled(cluster.run("plan --live -f same.yaml -o json", 0, &[])), 1);
    assert_eq!(n_scheduled(cluster.run("plan --live -f p.yaml -n other -o json", 0, &[])), 2);
    cluster.write("empty.yaml", "");
    cluster.run("plan --live -f empty.yaml", 2, &["the input is empty"]);
}

#[test]
fn a_fault_in_a_live_object_names_it_and_no_line() {
    let mut odd = pod("odd");
    odd["status"] = json!({"phase": "Dreaming"});
    let cluster = Cluster::new(move |path| page(&[odd.clone()], "").filter(|_| path.contains("/v1/pods?")));
    cluster.run("plan --live", 2, &["Pod/odd: status.phase", ", namespace shop\n"]);
}

#[test]
fn format_1_always_opens_and_a_newer_one_is_refused() {
    let cluster = Cluster::new(|_| None);
    let text = include_str!("data/snapshot-format-1.json");
    cluster.write("1.json", text);
    let plan: Value = serde_json::from_str(&cluster.run("plan -f 1.json -o json", 1, &["persistentvolumes"])).unwrap();
    assert_eq!(plan["summary"]["nodes"], 3);
    assert_eq!(plan["summary"]["alreadyBound"], 2);
    assert_eq!(plan["summary"]["pending"], 1);
    cluster.write("99.json", &text.replace(r#""format":1"#, r#""format":99"#));
    cluster.run("plan -f 99.json", 2, &["format 99", "upgrade Plimsoll"]);
}
