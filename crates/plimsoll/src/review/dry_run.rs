//! Has the API server's own admission judge a change. Every write carries `dryRun=All`, so nothing is stored.

use std::collections::BTreeMap;

use anyhow::Context;
use plimsoll_client::{ApiPath, Client, Error, Patch, Source};
use plimsoll_manifest::{Change, Diagnostic, Manifest, Options};
use plimsoll_model::{Kind, UnjudgedObject};
use serde_json::{Value, json};

use crate::stop::Stop;

/// A pod's admission goes by objects of these kinds, and a dry run sees only those that are stored.
#[rustfmt::skip]
const PREREQUISITES: [Kind; 6] = [
    Kind::Namespace, Kind::ServiceAccount, Kind::PriorityClass, Kind::RuntimeClass, Kind::LimitRange, Kind::ResourceQuota,
];

/// What the API server has made of one manifest.
enum Verdict {
    /// It takes the object, and makes this of a pod if the object has a new template.
    Accepted(Option<Value>),
    /// It refuses the object or its pod. The field is the one that it names, if it does.
    Refused { field: String, message: String },
    /// Its answer says nothing of the change, for this reason.
    Unjudged(String),
}

/// What the dry runs have left open, and the workloads whose pods they have shown.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) unjudged: Vec<UnjudgedObject>,
    pub(crate) admitted: Vec<plimsoll_cluster::WorkloadId>,
}

/// Tries each changed manifest and a pod of each changed template, and notes the answers in the change.
pub(crate) fn judge(change: &mut Change, source: &Source, options: &Options) -> Result<Outcome, Stop> {
    let ask_all = async {
        let mut server = Server { client: Client::connect(source).await?, change, resources: BTreeMap::new() };
        let mut verdicts = Vec::new();
        for (new, old) in change.changed_manifests() {
            verdicts.push(server.judge(new, old).await?);
        }
        Ok::<_, Error>(verdicts)
    };
    let verdicts = plimsoll_client::block_on(ask_all).context("cannot start the dry run")?.map_err(|error| {
        let help = if error.is_forbidden() {
            "--server-dry-run needs the right to create pods, and to create and patch what changes"
        } else {
            error.cure()
        };
        Box::new(Diagnostic::error(format!("the dry run has failed: {error}")).help(help))
    })?;

    let mut outcome = Outcome::default();
    for ((place, _), verdict) in change.changed.clone().into_iter().zip(verdicts) {
        let id = change.head.all[place].id.clone();
        match verdict {
            Verdict::Accepted(None) => {}
            Verdict::Accepted(Some(pod)) => {
                change.plan_as_admitted(place, &pod, options);
                outcome.admitted.push(plimsoll_cluster::WorkloadId { kind: id.kind, key: id.key });
            }
            Verdict::Refused { field, message } => change.refuse(place, field, message),
            Verdict::Unjudged(reason) => outcome.unjudged.push(UnjudgedObject { kind: id.kind, key: id.key, reason }),
        }
    }
    Ok(outcome)
}

struct Server<'a> {
    client: Client,
    change: &'a Change,
    /// What discovery has said of each API version so far. It is null for one that is not served.
    resources: BTreeMap<String, Value>,
}

impl Server<'_> {
    async fn judge(&mut self, new: &Manifest, old: Option<&Manifest>) -> Result<Verdict, Error> {
        let api_version = new.json["apiVersion"].as_str().unwrap_or_default();
        let Some((plural, is_namespaced)) = self.resource_of(api_version, &new.id.kind).await? else {
            return Ok(Verdict::Unjudged("the cluster does not serve this kind yet, so it has had no dry run".into()));
        };
        let namespace = if is_namespaced { new.id.key.namespace.as_str() } else { "" };
        let collection = ApiPath::api_version(api_version).in_namespace(namespace).join(&plural);
        // A hook is made anew, so it is no update of the one that is there.
        let (verb, answer) = if new.is_hook() || new.json["metadata"]["name"].is_null() {
            let mut object = new.json.clone();
            object["metadata"] = renamed(&new.json["metadata"], new);
            ("create", self.client.post(&collection.query("dryRun", "All"), &object).await)
        } else {
            let path = collection.join(&new.id.key.name).query("dryRun", "All");
            let as_manager = path.clone().query("fieldManager", "plimsoll").query("force", true);
            let answer = match self.client.patch(&as_manager, Patch::Apply, &new.json).await {
                // A new manager removes no field of the team's own, which may then clash with what takes its place.
                Err(error) if error.code() == Some(422) => self.client.put(&path, &new.json).await.or(Err(error)),
                answer => answer,
            };
            ("patch", answer)
        };
        if let Err(error) = answer {
            self.check_right(&error, &[verb, "create"], &new.id.group, &plural, namespace).await?;
            return self.verdict_on(error, new, "metadata");
        }

        let Some(pointer) = new.template_pointer().filter(|pointer| !pointer.is_empty()) else {
            return Ok(Verdict::Accepted(None));
        };
        let old_template = old.and_then(|old| old.json.pointer(pointer));
        let Some(template) = new.json.pointer(pointer).filter(|template| Some(*template) != old_template) else {
            return Ok(Verdict::Accepted(None));
        };
        let error = match self.create_pod(template, new).await {
            Ok(pod) => return Ok(Verdict::Accepted(Some(pod))),
            Err(error) => error,
        };
        self.check_right(&error, &["create"], "", Kind::Pod.plural(), namespace).await?;
        // A quota that is full refuses any further pod, though a rollout may end an old one first.
        if let Some(old_template) = old_template
            && self.create_pod(old_template, new).await.is_err()
        {
            return Ok(Verdict::Unjudged(format!(
                "the dry run refuses its pod both with and without the change: {error}"
            )));
        }
        self.verdict_on(error, new, &pointer[1..].replace('/', "."))
    }

    /// The plural of a kind and whether it has namespaces, if the server serves it.
    async fn resource_of(&mut self, api_version: &str, kind: &str) -> Result<Option<(String, bool)>, Error> {
        if !self.resources.contains_key(api_version) {
            let list = match self.client.read(&ApiPath::api_version(api_version)).await {
                Err(error) if error.is_not_found() => Value::Null,
                list => list?,
            };
            self.resources.insert(api_version.into(), list);
        }
        let of_kind =
            self.resources[api_version]["resources"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
        let mut named = of_kind.filter_map(|it| Some((it["name"].as_str()?.to_owned(), it["namespaced"] == true)));
        Ok(named.find(|(name, _)| !name.contains('/')))
    }

    async fn create_pod(&self, template: &Value, owner: &Manifest) -> Result<Value, Error> {
        let mut spec = template["spec"].clone();
        // A StatefulSet's controller adds a volume for each claim template, which the containers mount.
        let claims = owner.json["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
        for name in claims.map(|claim| &claim["metadata"]["name"]) {
            volumes.retain(|volume| volume["name"] != *name);
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
        spec["volumes"] = volumes.into();
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": renamed(&template["metadata"], owner), "spec": spec});
        let path = ApiPath::collection(Kind::Pod, &owner.id.key.namespace).query("dryRun", "All");
        Ok(serde_json::from_slice(&self.client.post(&path, &pod).await?)?)
    }

    /// A policy and a lack of rights both answer 403, so this asks which it was. The latter is an error.
    async fn check_right(
        &self,
        error: &Error,
        verbs: &[&str],
        group: &str,
        resource: &str,
        namespace: &str,
    ) -> Result<(), Error> {
        let path =
            ApiPath::api_version("authorization.k8s.io/v1").join("selfsubjectaccessreviews").query("dryRun", "All");
        for verb in verbs.iter().filter(|_| error.is_forbidden()) {
            let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
            let review = self.client.post(&path, &json!({"spec": {"resourceAttributes": attributes}})).await?;
            if let Some(status) = error.status().filter(|_| !is_allowed(&review)) {
                return Err(Error::Refused(Box::new(status.clone())));
            }
        }
        Ok(())
    }

    fn verdict_on(&self, error: Error, manifest: &Manifest, whole_field: &str) -> Result<Verdict, Error> {
        let Some(status) = error.status().filter(|status| matches!(status.code, 400 | 403 | 404 | 422)) else {
            return Err(error);
        };
        let is_needed_first = |other: &Manifest| {
            let is_in_reach = [manifest.id.key.namespace.as_str(), ""].contains(&other.id.key.namespace.as_str());
            other.id != manifest.id && is_in_reach && PREREQUISITES.iter().any(|kind| kind.name() == other.id.kind)
        };
        let first = self.change.changed_manifests().map(|(new, _)| new).find(|other| is_needed_first(other));
        if let Some(first) = first.filter(|_| matches!(status.code, 403 | 404)) {
            let first = format!("{}/{}", first.id.kind, first.id.key.name);
            return Ok(Verdict::Unjudged(format!(
                "the dry run does not see the change to {first}, and refuses it: {error}"
            )));
        }
        let named = status
            .causes()
            .iter()
            .map(|cause| cause.field.as_str())
            .find(|it| !it.is_empty() && whole_field == "metadata");
        Ok(Verdict::Refused { field: named.unwrap_or(whole_field).into(), message: status.message.clone() })
    }
}

fn is_allowed(review: &[u8]) -> bool {
    serde_json::from_slice::<Value>(review).is_ok_and(|review| review["status"]["allowed"] == true)
}

/// Metadata with these labels and annotations, and a name that the server makes up from the manifest's.
fn renamed(metadata: &Value, manifest: &Manifest) -> Value {
    let generate_name = format!("{}-", manifest.id.key.name.trim_end_matches('-'));
    json!({"generateName": generate_name, "labels": metadata["labels"], "annotations": metadata["annotations"]})
}
