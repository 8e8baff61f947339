use plimsoll_client::json::{items, text};

use super::*;
use crate::cluster::path_of;

fn with(scheduler: bool, metrics: bool, autoscaler: bool) -> Vec<Value> {
    let parts = Parts { scheduler, metrics, autoscaler };
    Installation { parts, manage_hpa: false, ..Installation::fullest("own") }.objects()
}

fn resources(objects: &[Value]) -> Vec<&str> {
    let is_for_users = |role: &&Value| role["metadata"]["labels"].as_object().unwrap().len() > 1;
    let rules = objects.iter().filter(|it| !is_for_users(it)).flat_map(|it| items(&it["rules"]));
    rules.flat_map(|rule| items(&rule["resources"])).map(text).collect()
}

#[test]
fn a_part_that_is_left_out_has_no_rights() {
    let marks = ["pods/binding", "nodes/metrics", "secrets", "*/scale", "horizontalpodautoscalers/status"];
    let has = |objects: Vec<Value>| marks.map(|mark| resources(&objects).contains(&mark));
    assert_eq!(has(with(true, false, false)), [true, false, false, false, false]);
    assert_eq!(has(with(false, true, false)), [false, true, true, false, false]);
    assert_eq!(has(with(false, false, true)), [false, false, false, true, false]);
    assert_eq!(has(Installation::fullest("own").objects()), [true; 5]);
}

/// An upgrade and an uninstall remove only what the fullest has.
#[test]
fn every_object_is_among_the_fullest_installations_once() {
    let mut all = Vec::from_iter(Installation::fullest("own").objects().iter().map(path_of));
    for bits in 1..8 {
        assert!(with(bits & 1 > 0, bits & 2 > 0, bits & 4 > 0).iter().all(|it| all.contains(&path_of(it))));
    }
    assert!(all.last().unwrap().ends_with(METRICS_API));
    let n_objects = all.len();
    all.sort();
    all.dedup();
    assert_eq!(all.len(), n_objects);
}
