//! A scheduler without the metrics part: usage from the metrics API, and history from a real Prometheus.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;
use crate::scheduler::Scheduler;

/// Former pods, their containers and the cores that these used. Two are `web`'s, at two cores each.
const PAST: [(&str, &str, f64); 5] = [
    ("web-5d9c7b8f6d-x2k4p", "main", 1.5),
    ("web-5d9c7b8f6d-x2k4p", "sidecar", 0.5),
    ("web-5d9c7b8f6d-x2k4p", "", 2.0),
    ("web-7b8f65d9c-q7wzt", "main", 2.0),
    ("web-api-5d9c7b8f6d-x2k4p", "main", 30.0),
];

/// Stands in for cAdvisor, with a day of samples on one page.
fn exporter() -> String {
    let now = jiff::Timestamp::now().as_second();
    let mut page = String::new();
    for second in (0..=86_400).step_by(240) {
        for (pod, container, cores) in PAST {
            let labels = format!(r#"{{namespace="default",pod="{pod}",container="{container}"}}"#);
            let used = cores * second as f64;
            let at = (now - 86_400 + second) * 1000;
            page += &format!("container_cpu_usage_seconds_total{labels} {used} {at}\n");
            page += &format!("container_memory_working_set_bytes{labels} 1e8 {at}\n");
        }
    }
    // Each takes three cores to start, and then idles. A step of the query falls in the start of at least one.
    for (pod, born) in [("slow-5d9c7b8f6d-x2k4p", 600), ("slow-5d9c7b8f6d-q7wzt", 750)] {
        for age in (0..=86_400 - born).step_by(60) {
            let labels = format!(r#"{{namespace="default",pod="{pod}",container="main"}}"#);
            let used = 3.0 * age.min(300) as f64 + 0.01 * age as f64;
            page +=
                &format!("container_cpu_usage_seconds_total{labels} {used} {}\n", (now - 86_400 + born + age) * 1000);
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            // Every request gets the same page, so its head is only read to its end.
            for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                if line.is_empty() {
                    break;
                }
            }
            _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{page}");
        }
    });
    address
}

/// Returns its address once it has the samples.
fn prometheus(directory: &Path) -> (Owned, String) {
    let job = json!({"job_name": "cadvisor", "scrape_interval": "3s", "static_configs": [{"targets": [exporter()]}]});
    let config = json!({"scrape_configs": [job], "storage": {"tsdb": {"out_of_order_time_window": "2d"}}});
    std::fs::write(directory.join("prometheus.yaml"), config.to_string()).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(home().join("prometheus/usr/bin/prometheus"));
    command.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--log.level=error"]);
    command.arg(format!("--web.listen-address={address}")).current_dir(directory).stdin(Stdio::null());
    let process = Owned(command.spawn().expect("`cargo xtask e2e` unpacks Prometheus"));
    let url = format!("http://{address}/api/v1/query?query=last_over_time(up%5B1h%5D)%3D%3D1");
    let ask = || attempt(Command::new("curl").args(["--silent", "--noproxy", "*", &url]));
    until("a scrape", || ask().is_ok_and(|reply| reply.contains("cadvisor")));
    (process, format!("http://{address}"))
}

#[test]
fn history_is_filled_in_from_the_former_pods_of_a_workload() {
    let lab = Lab::up("backfill", "--stock");
    let directory = tempfile::tempdir().unwrap();
    let (_prometheus, address) = prometheus(directory.path());
    let kubeconfig = lab.kubeconfig.display();
    let flags =
        format!("--only scheduler --kubeconfig {kubeconfig} --listen 127.0.0.1:0 --prometheus-address {address}");
    let mut scheduler = Scheduler::start(&flags);
    scheduler.says("leading");
    let spec = json!({"schedulerName": "plimsoll", "resources": {"requests": {"cpu": "100m", "memory": "1Gi"}}});
    lab.apply([workload("Deployment", "web", 1, spec)]);
    scheduler.says("filled in the history of 1 of 1 workloads");
    let page = || scheduler.page(&lab, "/metrics", None).unwrap();
    until("usage from the metrics API", || page().contains(r#"plimsoll_load_nodes{source="usage"} 1"#));
    lab.all_run("web", 1);
    assert!(scheduler.terminate());

    sizes_come_from_the_same_past(&lab, &address);
    a_slow_start_does_not_get_an_idle_size(directory.path(), &address);

    // The pod is idle, so only the checkpoint can tell that it will take half of its node.
    lab.apply([pod("next", json!({"schedulerName": "plimsoll"}))]);
    let answer = run(plimsoll("explain pod/next --live -o json --kubeconfig").arg(&lab.kubeconfig));
    let cpu = serde_json::from_str::<Value>(&answer).unwrap()["nodes"][0]["load"]["cpu"].take();
    let [measured, peak] = ["measuredPercent", "peakPercent"].map(|field| cpu[field].as_f64().unwrap());
    assert!(measured < 5.0 && (40.0..55.0).contains(&peak), "{answer}");
}

/// The busiest former pod of `web` has used two cores and 100 MB. Those of `web-api` have used far more.
fn sizes_come_from_the_same_past(lab: &Lab, address: &str) {
    let mut size = plimsoll(&format!("size deployment/web --live -o json --prometheus-address {address} --kubeconfig"));
    let answer: Value = serde_json::from_str(&run(size.arg(&lab.kubeconfig))).unwrap();
    let [cpu, memory] = ["cpuMilli", "memoryMiB"].map(|field| answer["containers"][0][field]["recommended"].as_u64());
    assert!((Some(2000)..Some(2500)).contains(&cpu) && (Some(96)..Some(125)).contains(&memory), "{answer}");
}

fn a_slow_start_does_not_get_an_idle_size(directory: &Path, address: &str) {
    let file = directory.join("slow.json");
    let slow = workload("Deployment", "slow", 1, json!({"resources": {"requests": {"cpu": "4"}}}));
    std::fs::write(&file, slow.to_string()).unwrap();
    let mut size = plimsoll(&format!("size --add-nodes 1:cpu=16 -o json --prometheus-address {address} -f"));
    let answer: Value = serde_json::from_str(&run(size.arg(file))).unwrap();
    assert!(answer["containers"][0]["cpuMilli"]["recommended"].as_u64() >= Some(1500), "{answer}");
}
