//! `plimsoll windows`, through the real binary.

use serde_json::json;

use crate::api_server::{Cluster, refusal};
use crate::common::*;

/// A log as a console saves it, with a known failure on its second line and a sequence that would clear a terminal.
const LOG: &str =
    "PS C:\\> kubectl logs é\r\nfailed to acquire lease: node \"win-1\" pod cidr not assigned \x1b[2J\r\n";

#[test]
fn the_manual_shows_what_the_example_prints() {
    let manual = include_str!("../../../docs/windows-doctor.md");
    let run = run("windows doctor -f examples/windows", "");
    assert_eq!(run.code, 1);
    assert_eq!(run.stderr, "");
    let titles: Vec<_> = run.stdout.lines().filter(|line| line.contains(". [")).collect();
    assert_eq!(titles.len(), 6);
    assert!(titles[0].contains("[root cause] mount-path"));
    assert!(titles[5].contains("[symptom] kube-proxy-down"));
    for title in titles {
        assert!(manual.contains(title), "the manual lacks: {title}");
    }
}

#[test]
fn findings_are_shaped_as_those_of_check() {
    let answer = run("windows doctor examples/windows/crash-loop.yaml -o json", "").json();
    let first = &answer["findings"][0];
    assert_eq!(first["check"], "mount-path");
    assert_eq!(first["subject"], "DaemonSet/kube-flannel-ds-windows-amd64");
    assert_eq!(first["namespace"], "kube-flannel");
    assert_eq!(first["nodes"], json!(["win-1"]));
    assert_eq!(first["role"], "cause");
    assert_eq!(first["inference"], true);
    assert!(first["message"].as_str().unwrap().ends_with("This is an inference."));
    assert!(first["fixes"][0]["summary"].is_string());

    let last = &answer["findings"][5];
    assert_eq!(last["role"], "symptom");
    assert_eq!(last["symptomOf"], 3);
}

#[test]
fn a_log_reads_alike_however_windows_has_saved_it() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(unit));
    let marked = format!("\u{feff}{LOG}");
    let (first, second) = LOG.split_at(LOG.find("failed").unwrap());
    let expected = run("windows doctor --log -", LOG).stdout;
    assert!(
        expected.contains("pod-cidr") && expected.contains("<stdin>, line 2") && !expected.contains('\x1b'),
        "{expected}"
    );
    for bytes in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(LOG, u16::to_le_bytes),
        [first.as_bytes(), &utf16(second, u16::to_le_bytes)].concat(),
    ] {
        assert_eq!(run("windows doctor --log -", bytes).stdout, expected);
    }
}

#[test]
fn an_unknown_log_is_no_finding_and_no_clean_bill() {
    let run = run("windows doctor --log -", "something new");
    assert_eq!(run.code, 0);
    assert!(run.stdout.contains("No known failure is in <stdin>"));
    assert!(run.stdout.contains("Collect these next"));
}

#[test]
fn a_dump_to_a_directory_has_its_logs_read() {
    let folder = tempfile::tempdir().unwrap();
    let pod = folder.path().join("kube-flannel/kube-flannel-ds-windows-amd64-9qzdn");
    std::fs::create_dir_all(&pod).unwrap();
    std::fs::write(pod.join("logs.txt"), LOG).unwrap();
    let answer = finish(command("windows doctor -o json -R -f examples/windows -f").arg(folder.path()), "").json();
    let finding = answer["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == "pod-cidr");
    assert_eq!(finding.unwrap()["subject"], "Node/win-1");
}

#[test]
fn bad_input_gets_its_cure() {
    for (arguments, stdin, words) in [
        ("doctor", &b""[..], "--live"),
        ("doctor -f -", LOG.as_bytes(), "a log with --log"),
        ("doctor -f -", b"{apiVersion: v1, kind: Service, metadata: {name: a}}", "cluster-info dump"),
        ("doctor --log -", b"ElfFile\0", "Event Viewer"),
        ("doctor --log -", b"\x1f\x8b", "unpack"),
        ("doctor --log -", b"\r\n", "--previous"),
        ("doctor --log absent.log", b"", "cannot read absent.log"),
        ("script", b"", "--kubernetes"),
        ("script --kubernetes 1.34", b"", "all three numbers"),
        ("script --kubernetes 1.24.0", b"", "1.26.0"),
        ("script --kubernetes 1.34.3 --windows 2016", b"", "2019, 2022, 2025"),
        ("script --kubernetes 1.34.3 --containerd 1.6.6", b"", "too old"),
        ("script --kubernetes 1.34.3 --proxy http://me:secret@proxy", b"", "password"),
        ("script --kubernetes 1.34.3 --sandbox-image a\"b", b"", "image's name"),
        ("manifests --kubernetes 1.34.3 --api-server a;b:1", b"", "HOST:PORT"),
    ] {
        let run = run(&format!("windows {arguments}"), stdin);
        assert!(run.code == 2 && run.stdout.is_empty() && run.stderr.contains(words), "{arguments}: {}", run.stderr);
    }
}

#[test]
fn the_manifests_pass_the_doctor_and_put_a_pod_on_each_windows_node() {
    for network in ["calico", "flannel"] {
        let manifests = run(&format!("windows manifests --kubernetes 1.34.3 --network {network}"), "").stdout;
        assert_eq!(run("windows doctor -f - -o json", &manifests).json()["findings"], json!([]));
        let plan =
            run("plan -f - --add-nodes 1 --add-nodes 2:os=windows,taint=os=windows:NoSchedule -o json", &manifests);
        assert_eq!(plan.code, 0);
        assert_eq!(plan.json()["summary"]["scheduled"], 2);
    }
}

#[test]
fn a_live_script_tells_a_missing_right_from_a_missing_object() {
    for (name, http_code, exit_code, words) in [
        ("cluster-info", 404, 0, ["has no ConfigMap cluster-info", "taken from your kubeconfig"]),
        ("cluster-info", 403, 0, ["cannot read the ConfigMap kube-public/cluster-info", "ask for the right"]),
        ("cluster-info", 503, 2, ["cannot read the ConfigMap kube-public/cluster-info", "try again"]),
        ("kube-root-ca.crt", 403, 0, ["cannot read the ConfigMap kube-public/kube-root-ca.crt", "--ca-cert-hash"]),
    ] {
        let cluster = Cluster::new(move |path| refusal(http_code).filter(|_| path.ends_with(name)));
        cluster.run("windows script --live", exit_code, &words);
    }
}
