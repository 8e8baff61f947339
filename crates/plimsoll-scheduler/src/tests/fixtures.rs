//! Plain objects, for tests that spell out their cluster.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::*;

pub(super) fn ms(n: u64) -> Duration {
    Duration::from_millis(n)
}

pub(super) fn node(name: &str, millicores: i64) -> Object {
    let amounts = [(CPU, millicores), (MEMORY, 64 << 30), (PODS, 110)];
    Object::Node(Arc::new(Node {
        meta: Meta { labels: [(HOSTNAME_LABEL, name)].into_iter().collect(), ..Meta::named("", name) },
        allocatable: amounts.into_iter().map(|(name, amount)| (name, quantity_of(name, amount))).collect(),
        ..Node::default()
    }))
}

/// Its name is also its UID and its label `app`.
pub(super) fn pod(name: &str, millicores: i64, priority: i32) -> Pod {
    let requests = [(CPU, quantity_of(CPU, millicores))].into_iter().collect();
    let container = Container { resources: Resources { requests, ..Default::default() }, ..Default::default() };
    Pod {
        meta: Meta { uid: name.into(), labels: [("app", name)].into_iter().collect(), ..Meta::named("shop", name) },
        spec: PodSpec { containers: vec![container], priority: Some(priority), ..Default::default() }.into(),
        ..Pod::default()
    }
}

pub(super) fn on(node: &str, pod: Pod) -> Pod {
    Pod { node_name: Some(node.into()), ..pod }
}

pub(super) fn object(pod: Pod) -> Object {
    Object::Pod(Arc::new(pod))
}

/// Its claims wait for their first consumer.
pub(super) fn class(name: &str, provisioner: &str) -> Object {
    let (meta, provisioner) = (Meta::named("", name), provisioner.into());
    let class = StorageClass { meta, provisioner, wait_for_first_consumer: true, ..Default::default() };
    Object::StorageClass(Arc::new(class))
}

pub(super) fn claim(namespace: &str, name: &str, class: &str) -> PersistentVolumeClaim {
    PersistentVolumeClaim {
        meta: Meta { uid: name.into(), ..Meta::named(namespace, name) },
        spec: ClaimSpec { storage_class_name: Some(class.into()), ..Default::default() },
        ..Default::default()
    }
}

pub(super) fn volume(name: &str, class: &str) -> PersistentVolume {
    let (meta, storage_class_name) = (Meta::named("", name), class.into());
    PersistentVolume { meta, storage_class_name, available: true, ..Default::default() }
}
