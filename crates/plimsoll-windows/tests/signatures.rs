//! Each known failure, among other lines. The texts are made up around the messages that the programs print.

use crate::common::*;

/// Some of these come close to a signature.
const NOISE: [&str; 9] = [
    r#"I0714 10:02:11.000001    4120 reconciler.go:342] "operationExecutor.VerifyControllerAttachedVolume started" pod="kube-system/a""#,
    r#"time="2026-07-14T10:02:12Z" level=info msg="PullImage \"sigwindowstools/flannel:v0.14.0-hostprocess\" returns image reference""#,
    r"    Directory: C:\var\lib\kube-proxy",
    "W0714 10:02:13.5 proxier.go:120] the network flannel.4096 has been found, with the subnet 10.244.1.0/24",
    "E0714 10:02:14.1 summary_sys_containers.go:48] Failed to get system container stats: Zugriff verweigert für „Système“",
    "Write files so the kubeconfig points to correct locations",
    "I0714 10:02:15.9 kubelet.go:2200] CNI plugin initialized; pod cidr assigned",
    "    + CategoryInfo          : NotSpecified: (:) [], ParentContainsErrorRecordException",
    "",
];

/// A text that has one signature, and what the doctor must make of it.
struct Case {
    text: &'static str,
    /// The [`outline`] of its findings.
    outline: &'static str,
    /// A part of the first finding's message or fix.
    words: &'static str,
}

const CASES: [Case; 31] = [
    Case {
        text: "Get-Content : Cannot find path 'C:\\C\\3f9a77c0d1e2\\mounts\\var\\lib\\kube-proxy\\kubeconfig.conf' because it does not exist.",
        outline: "mount-path?",
        words: "looks under /mounts",
    },
    Case {
        text: "Get-Content : Cannot find path 'C:\\hpc\\var\\lib\\kube-proxy\\kubeconfig.conf' because it does not exist.",
        outline: "mount-path?",
        words: "looks outside /mounts",
    },
    Case {
        text: "At C:\\C\\3f9a\\flannel\\start.ps1\nFailed to create SubnetManager: fail to create kubernetes config: open /var/run/secrets/kubernetes.io/serviceaccount/token: The system cannot find the path specified.",
        outline: "bind-mounts",
        words: "shows containerd 1.6",
    },
    Case {
        text: "Starting C:\\hpc\\fb9a77c0d1e2\\flannel\\flanneld.exe\nopen /var/run/secrets/kubernetes.io/serviceaccount/token: The system cannot find the path specified.",
        outline: "bind-mounts",
        words: "on a host without that DLL",
    },
    Case {
        text: "Cannot index into a null array.\nAt C:\\hpc\\kube-proxy\\start.ps1:19 char:9\n+         $subnet = $hnsNetwork.Subnets[0].AddressPrefix",
        outline: "network-down kube-proxy-down<network-down",
        words: "Fix flannel",
    },
    Case {
        text: "Cannot index into a null array.\nAt C:\\hpc\\kube-proxy\\start.ps1:14 char:17\n+   $vip = $sourceVipJSONData.ips[0].address",
        outline: "source-vip",
        words: "C:\\var\\lib\\cni\\networks",
    },
    Case {
        text: "cp : Access to the path 'C:\\etc\\kube-flannel\\net-conf.json' is denied.",
        outline: "outdated-image",
        words: "current flannel image",
    },
    Case {
        text: "Failed to pull image \"sigwindowstools/flannel:v0.21.5-hostprocess\": rpc error: code = NotFound",
        outline: "image-tag",
        words: "v0.14.0",
    },
    Case {
        text: "Back-off pulling image \"sigwindowstools/kube-proxy:v1.99.0-calico-hostprocess\"",
        outline: "image-tag?",
        words: "build the image",
    },
    Case {
        text: "invalid configuration: unable to read certificate-authority C:\\\\C\\\\3f9a\\\\ca.crt for default",
        outline: "outdated-image",
        words: "342",
    },
    Case {
        text: "Error registering network: failed to acquire lease: node \"win-1\" pod cidr not assigned",
        outline: "pod-cidr",
        words: "--allocate-node-cidrs",
    },
    Case {
        text: "failed (add): open /run/flannel/subnet.env: The system cannot find the path specified.",
        outline: "network-down",
        words: "flanneld never",
    },
    Case {
        text: "Unable to find HNS Network: Network flannel.4096 not found",
        outline: "network-down",
        words: "flanneld never",
    },
    Case {
        text: "Error response from daemon: network host not found",
        outline: "docker",
        words: "HostProcess manifests",
    },
    Case {
        text: "NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized",
        outline: "cni-config",
        words: "conf_dir",
    },
    Case {
        text: "incompatible CNI versions; config is \"0.3.1\", plugin supports [\"0.2.0\"]",
        outline: "cni-version",
        words: "cniVersion",
    },
    Case {
        text: "plugin type=\"nat\" name=\"nat\" failed (add): hcnCreateNetwork failed in Win32: The object already exists. (0x1392)",
        outline: "hns-leftovers",
        words: "nat",
    },
    Case {
        text: "failed to get sandbox image \"registry.k8s.io/pause:3.8\": dial tcp: no such host",
        outline: "sandbox-pull",
        words: "DNS",
    },
    Case {
        text: "failed to get sandbox image \"k8s.gcr.io/pause:3.5\": failed to pull image: no match for platform in manifest: not found",
        outline: "sandbox-build",
        words: "sandbox_image",
    },
    Case {
        text: "failed to pull and unpack image \"nginx\": no match for platform in manifest: not found",
        outline: "image-build",
        words: "windows-build",
    },
    Case {
        text: "hcs::CreateComputeSystem web: The container operating system does not match the host operating system.",
        outline: "image-build",
        words: "another build",
    },
    Case { text: "CreateComputeSystem web failed with 0xC0370101", outline: "image-build", words: "another build" },
    Case {
        text: "Failed to create pod sandbox: hcs::CreateComputeSystem: error 0xc0370101",
        outline: "sandbox-build",
        words: "another build",
    },
    Case { text: "failed to create shim task: HCS_E_IMAGE_MISMATCH", outline: "sandbox-build", words: "3.10.2" },
    Case {
        text: "failed to create user process token: failed to logon user: Access is denied.",
        outline: "containerd-account",
        words: "LocalSystem",
    },
    Case {
        text: "Policy creation failed: hcnCreateLoadBalancer failed in Win32: The specified port already exists. (0x803b0013)",
        outline: "ports-exhausted",
        words: "DSR",
    },
    Case {
        text: "hnsCall failed in Win32: The wrong diskette is in the drive.",
        outline: "hns-leftovers",
        words: "restart the service hns",
    },
    Case {
        text: "[ERROR KubeletVersion]: the kubelet version is higher than the control plane version.",
        outline: "version-skew",
        words: "version of both",
    },
    Case {
        text: "this version of kubeadm only supports deploying clusters with the control plane version >= 1.33.0",
        outline: "version-skew",
        words: "kubeadm",
    },
    Case {
        text: "could not find a JWS signature in the cluster-info ConfigMap for token ID \"abcdef\"",
        outline: "join",
        words: "token create",
    },
    Case {
        text: "cluster CA found in cluster-info ConfigMap is invalid: none of the public keys are pinned",
        outline: "join",
        words: "hash",
    },
];

fn noise(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(20..40)).map(|_| format!("{}\r\n", NOISE[rng.usize(..NOISE.len())])).collect()
}

/// Wraps the text as a console does, in the middle of words.
fn wrapped(text: &str, width: usize) -> String {
    let rows = text.lines().flat_map(|line| line.as_bytes().chunks(width));
    rows.map(|row| String::from_utf8_lossy(row) + "\r\n").collect()
}

#[test]
fn each_signature_is_found_in_noise_whole_or_wrapped() {
    for (seed, Case { text, outline: expected, words }) in CASES.into_iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for text in [text.into(), wrapped(text, 80), wrapped(text, rng.usize(20..60))] {
            let before = noise(&mut rng);
            let diagnosis = diagnose("", &[&format!("{before}{text}\n{}", noise(&mut rng))]);
            assert_eq!(outline(&diagnosis), expected, "{text}");
            let first = &diagnosis.findings[0];
            assert!(format!("{} {}", first.message, first.fixes[0].summary).contains(words), "{first:?}");
            let line: usize = first.evidence[0].source.strip_prefix("log, line ").unwrap().parse().unwrap();
            assert!((1..=text.lines().count()).contains(&(line - before.lines().count())), "{first:?}");
        }
    }
}

#[test]
fn an_unknown_log_is_called_that_with_what_to_collect() {
    for seed in 0..50 {
        let diagnosis = diagnose("", &[&noise(&mut fastrand::Rng::with_seed(seed))]);
        assert_eq!(outline(&diagnosis), "");
        assert_eq!(diagnosis.unknown_logs, ["log"]);
        assert!(diagnosis.collect.iter().any(|item| item.contains("kubelet.err.log")));
    }
}

#[test]
fn the_cause_comes_first_whatever_the_order_of_the_logs() {
    let text_with = |phrase| CASES.iter().find(|case| case.text.contains(phrase)).unwrap().text;
    let flannel = text_with("Failed to create SubnetManager");
    let kube_proxy = text_with("$hnsNetwork.Subnets");
    let kubelet = text_with("cni plugin not initialized");
    let expected = "bind-mounts network-down<bind-mounts cni-config<network-down kube-proxy-down<network-down";
    for logs in [
        &[kube_proxy, kubelet, flannel][..],
        &[flannel, kube_proxy, kubelet],
        &[&[kubelet, kube_proxy, flannel].join("\n")],
    ] {
        let diagnosis = diagnose("", logs);
        assert_eq!(outline(&diagnosis), expected);
        assert!(diagnosis.collect.is_empty());
    }
}
