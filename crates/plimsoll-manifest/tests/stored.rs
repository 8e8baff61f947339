use plimsoll_manifest::StoredDecoder;
use plimsoll_model::Kind;
use plimsoll_model::Object;

fn pod(spec: &str) -> String {
    format!(
        r#"{{"metadata":{{"name":"a","namespace":"b","resourceVersion":"7"}},"spec":{{"containers":[{{}}],{spec}}}}}"#
    )
}

#[test]
fn what_an_api_server_has_accepted_is_read_past_the_limits_for_files() {
    let terms = [r#"{"topologyKey":"zone","labelSelector":{}}"#; 150].join(",");
    let spec =
        format!(r#""affinity":{{"podAntiAffinity":{{"requiredDuringSchedulingIgnoredDuringExecution":[{terms}]}}}}"#);
    let stored = StoredDecoder::default().decode(Kind::Pod, &pod(&spec)).unwrap();
    assert_eq!((stored.problem, stored.resource_version.as_str()), (None, "7"));
    assert!(matches!(stored.object, Object::Pod(pod) if pod.spec.pod_anti_affinity.required.len() == 150));
}

#[test]
fn a_value_from_a_newer_kubernetes_is_a_problem() {
    let text = pod(r#""tolerations":[{"key":"sla","operator":"Between","value":"900"}]"#);
    let problem = StoredDecoder::default().decode(Kind::Pod, &text).unwrap().problem.unwrap();
    assert!(problem.contains("Between"), "{problem}");
}
