//! Keeps what a node offers to pods at its capacity less what it reserves, whoever changes the capacity.
//!
//! Upstream: `MachineInfo` in `pkg/kubelet/nodestatus/setters.go`.

use std::collections::BTreeMap;

use plimsoll_model::{Quantity, ResourceList, is_extended};

/// The new amount of each entry of `status.allocatable` that is out of date. `None` removes the entry.
pub(super) type AllocatableChanges = BTreeMap<String, Option<Quantity>>;

/// Returns how much of each resource a node keeps back from its pods.
pub(super) fn reserved(capacity: &ResourceList, allocatable: &ResourceList) -> ResourceList {
    let differences = capacity.iter().map(|(name, amount)| (name.clone(), less(amount, allocatable.get(name))));
    differences.filter(|(_, difference)| !difference.is_zero()).collect()
}

/// Returns what a kubelet would change in `allocatable` at its next report.
pub(super) fn changes(
    capacity: &ResourceList,
    reserved: &ResourceList,
    allocatable: &ResourceList,
) -> AllocatableChanges {
    let mut changes = AllocatableChanges::new();
    for (name, amount) in capacity.iter() {
        let offered = less(amount, reserved.get(name));
        if allocatable.get(name) != Some(offered) {
            changes.insert(name.to_string(), Some(offered));
        }
    }
    for (name, _) in allocatable.iter() {
        if is_extended(name) && capacity.get(name).is_none() {
            changes.insert(name.to_string(), None);
        }
    }
    changes
}

/// Subtracts an amount, if there is one, and stops at zero.
fn less(amount: Quantity, taken: Option<Quantity>) -> Quantity {
    (amount - taken.unwrap_or_default()).max(Quantity::default())
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Node;
    use serde_json::{Value, json};

    use super::super::node_object;
    use super::super::observed::ObservedNode;
    use super::*;

    /// Returns a node with 4 CPUs, of which it reserves one, and two dongles.
    fn created_node() -> Value {
        let list = |cpu| [("cpu", Quantity::from_units(cpu)), ("example.com/dongle", Quantity::from_units(2))];
        let node = Node { allocatable: list(3).into_iter().collect(), ..Node::default() };
        node_object(&node, &ResourceList::from_iter(list(4)))
    }

    fn changes_with(mut node: Value, capacity: Value) -> Value {
        node["status"]["capacity"] = capacity;
        let (observed, _) = ObservedNode::parse(&node.to_string()).unwrap();
        json!(observed.allocatable_changes)
    }

    #[test]
    fn allocatable_follows_capacity_and_the_reservation_stays() {
        for (capacity, expected) in [
            (json!({"cpu": "4000m", "example.com/dongle": "2"}), json!({})),
            (json!({"cpu": "4", "example.com/dongle": "2", "a.test/b": "5"}), json!({"a.test/b": "5"})),
            (json!({"cpu": "8", "example.com/dongle": "1"}), json!({"cpu": "7", "example.com/dongle": "1"})),
            (json!({"cpu": "500m", "example.com/dongle": "2"}), json!({"cpu": "0"})),
            (json!({"cpu": "4"}), json!({"example.com/dongle": null})),
            (json!({"example.com/dongle": "2"}), json!({})),
        ] {
            assert_eq!(changes_with(created_node(), capacity.clone()), expected, "{capacity}");
        }
    }

    #[test]
    fn a_node_that_does_not_say_what_it_reserves_is_left_alone() {
        let mut node = created_node();
        node["metadata"]["annotations"] = json!({"lab.plimsoll.dev/virtual": "true"});
        assert_eq!(changes_with(node, json!({"cpu": "8"})), json!({}));
    }
}
