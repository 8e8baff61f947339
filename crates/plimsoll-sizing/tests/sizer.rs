//! What keeps the sizer from touching a pod that is plainly too large.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::{Cluster, Staging};
use plimsoll_load::{Resource, WorkloadId};
use plimsoll_manifest::{Input, Options};
use plimsoll_model::Object;
use plimsoll_sizing::*;

const NOW: Duration = Duration::from_secs(1_800_000_000);
const CLUSTER: &str = "
{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 8, memory: 8Gi, pods: 9}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: web, resources: {requests: {cpu: 2, memory: 2Gi}}}]}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: web}
spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, updatePolicy: {updateMode: InPlace}}
";

fn pass(serves_all: bool, is_measured: bool, has_stock_updater: bool) -> Vec<Report> {
    pass_after(NOW, serves_all, is_measured, has_stock_updater)
}

fn pass_after(last_sample: Duration, serves_all: bool, is_measured: bool, has_stock_updater: bool) -> Vec<Report> {
    let objects = Input::parse("cluster", CLUSTER, &Options::default()).objects;
    let settings = plimsoll_cluster::Settings {
        profiles: Default::default(),
        scheduler_name: None,
        now: Some(NOW.as_secs() as i64),
        startup_delay: None,
        has_fixed_nodes: true,
        node_startup_delay: 0,
        prices: Arc::default(),
        staging: Staging::All,
        coverage: Default::default(),
        taken_at: None,
    };
    let mut cluster = Cluster::new(&objects, &[], &settings).unwrap();
    while cluster.begin_next_stage() {
        cluster.settle();
    }
    let mut history = ContainerHistory::default();
    for n_left in (0..300).rev() {
        for (resource, usage) in [(Resource::Cpu, 100.0), (Resource::Memory, 1e8)] {
            history.observe(resource, last_sample - Duration::from_secs(300 * n_left), 300.0, usage);
        }
    }
    let mut histories = Histories::default();
    histories.add(WorkloadId::new("default", "Deployment", "web").with_container("main"), history);
    let Some(Object::VerticalPodAutoscaler(autoscaler)) = objects.last() else { panic!("{objects:?}") };
    let scene = Scene {
        now: NOW,
        vertical: std::slice::from_ref(autoscaler),
        horizontal: &AutoscalersByTarget::default(),
        histories: &histories,
        is_measured: &|_, _| is_measured,
        has_webhook: true,
        has_stock_updater,
    };
    Sizer::new(Settings { serves_all, ..Settings::default() }).pass(&mut cluster, &scene)
}

#[test]
fn only_a_pod_with_a_fresh_sample_shrinks() {
    let report = pass(true, true, false).remove(0);
    assert!(matches!(report.actions[..], [Action::Resize(..)]), "{:?}, {:?}", report.holds, report.advice);
    assert!(pass(true, false, false)[0].actions.is_empty());
}

#[test]
fn beside_the_stock_updater_it_only_recommends() {
    let report = pass(true, true, true).remove(0);
    assert!(report.actions.is_empty() && report.for_new_pods.is_none());
    assert_eq!(report.holds, [Hold::StockUpdater]);
    assert!(report.advice.containers[0].advice.iter().all(|advice| advice.target().is_some()));
}

#[test]
fn an_autoscaler_that_does_not_name_it_is_not_served() {
    assert!(pass(false, true, false).is_empty());
}

#[test]
fn a_history_that_ended_days_ago_sizes_no_pod() {
    let report = pass_after(NOW - Duration::from_secs(3 * 86_400), true, false, false).remove(0);
    assert_eq!(report.advice.containers[0].advice, [Advice::Unknown(Lack::RecentSamples); 2]);
}
