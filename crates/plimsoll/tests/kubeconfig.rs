//! Kubeconfigs are found and read as kubectl finds and reads them.

#[allow(dead_code, reason = "other test files use the rest")]
use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use crate::api_server::Cluster;

fn kubeconfig_of(cluster: &Cluster) -> serde_json::Value {
    serde_json::from_slice(&fs::read(cluster.0.path().join("kubeconfig")).unwrap()).unwrap()
}

#[test]
fn missing_and_empty_files_in_the_list_are_skipped() {
    let cluster = Cluster::new(|_| None);
    cluster.write("empty", "");
    cluster.write("blank", "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n");
    let files = ["", "absent", "empty", "blank", "kubeconfig", "gone/config"];
    cluster.run_with_kubeconfigs(&files, "snapshot", 0, &[]);
    cluster.run_with_kubeconfigs(&files, "snapshot --context c", 0, &[]);
    cluster.run_with_kubeconfigs(&["absent", "gone"], "snapshot --context c", 2, &["no kubeconfig at absent or gone"]);
}

#[test]
fn the_first_file_that_sets_something_wins() {
    let cluster = Cluster::new(|_| None);
    cluster.write("other", "current-context: other\n");
    cluster.run_with_kubeconfigs(&["kubeconfig", "other"], "snapshot", 0, &[]);
    cluster.run_with_kubeconfigs(&["other", "kubeconfig"], "snapshot", 2, &["other"]);
}

#[test]
fn a_kubeconfig_is_read_however_it_was_saved() {
    let cluster = Cluster::new(|_| None);
    let config = kubeconfig_of(&cluster);
    let text = format!(
        "current-context: old\r\ncurrent-context: \"c\"# mine\r\ncontexts: {}\r\nclusters: {}\r\n",
        config["contexts"], config["clusters"]
    );
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [[b"# caf\xe9\n", text.as_bytes()].concat(), utf16] {
        fs::write(cluster.0.path().join("kubeconfig"), bytes).unwrap();
        cluster.run("snapshot", 0, &[]);
    }
}

#[test]
fn a_broken_kubeconfig_is_not_skipped_and_is_told_its_line() {
    let cluster = Cluster::new(|_| None);
    cluster.write("broken", "users:\n\t- name: a\n");
    cluster.run_with_kubeconfigs(&["kubeconfig", "broken"], "snapshot --context c", 2, &["broken:2: a tab"]);
}

#[test]
fn a_path_starts_from_the_kubeconfigs_folder() {
    let cluster = Cluster::new(|_| None);
    let mut config = kubeconfig_of(&cluster);
    config["contexts"][0]["context"]["user"] = "u".into();
    config["users"] = serde_json::json!([{"name": "u", "user": {"tokenFile": "token"}}]);
    fs::create_dir(cluster.0.path().join("folder")).unwrap();
    cluster.write("folder/config", &config.to_string());
    cluster.run("snapshot --kubeconfig folder/config", 2, &["token"]);
    cluster.write("folder/token", "t");
    cluster.run("snapshot --kubeconfig folder/config", 0, &[]);
}

/// Serves SOCKS 5 with no authentication, for IPv4 loopback. It reports the port that each connection asks for.
fn socks_proxy() -> (String, mpsc::Receiver<u16>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    let (report, ports) = mpsc::channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let mut request = [0; 10];
            caller.read_exact(&mut request[..3]).unwrap();
            caller.write_all(&[5, 0]).unwrap();
            caller.read_exact(&mut request).unwrap();
            let port = u16::from_be_bytes([request[8], request[9]]);
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            _ = report.send(port);
            caller.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            for (mut from, mut to) in [(caller.try_clone().unwrap(), server.try_clone().unwrap()), (server, caller)] {
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    (url, ports)
}

#[test]
fn a_socks_proxy_in_the_file_is_used() {
    let cluster = Cluster::new(|_| None);
    let (proxy, ports) = socks_proxy();
    let mut config = kubeconfig_of(&cluster);
    config["clusters"][0]["cluster"]["proxy-url"] = proxy.into();
    cluster.write("kubeconfig", &config.to_string());
    cluster.run("snapshot", 0, &[]);
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    assert!(server.ends_with(&format!(":{}", ports.try_recv().unwrap())));
}

#[test]
fn the_id_token_of_an_oidc_provider_is_sent() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = Cluster::at(&listener);
    // Its claims are {"exp":9999999999}, so it needs no refresh.
    let token = "e30.eyJleHAiOjk5OTk5OTk5OTl9.c2ln";
    let mut config = kubeconfig_of(&cluster);
    config["contexts"][0]["context"]["user"] = "me".into();
    let provider = serde_json::json!({"name": "oidc", "config": {"id-token": token, "client-id": "kubectl"}});
    config["users"] = serde_json::json!([{"name": "me", "user": {"auth-provider": provider}}]);
    cluster.write("kubeconfig", &config.to_string());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut head = [0; 4096];
            let length = stream.read(&mut head).unwrap();
            let is_known = String::from_utf8_lossy(&head[..length]).contains(&format!("Bearer {token}"));
            let status = if is_known { "200 OK" } else { "401 Unauthorized" };
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{{\"gitVersion\": \"v1.34.3\", \"metadata\": {{}}, \"items\": []}}"
            );
        }
    });
    cluster.run("snapshot", 0, &[]);
}
