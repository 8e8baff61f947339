//! Pools and prices in words.

use std::io::{self, Write};

use indexmap::IndexMap;
use plimsoll_cluster::AddedNode;
use plimsoll_model::{CAPACITY_TYPE_LABEL, Node, PODS, SPOT, some_of};
use plimsoll_plan::{NodesCost, PoolCost};
use plimsoll_pools::{Gap, Halt, MAX_ADDED_NODES, PoolRefusal, Price, RATES, Refusal};

use super::table::Table;
use super::{counted, words, write_heading};

/// Says why a pool adds no node. The words follow the pool's name and a colon.
pub(super) fn refusal(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Taints(taints) => format!("the pod does not tolerate its taint {}", some_of(taints, 4)),
        Refusal::NothingOffered => "no type of node is known that it could add".into(),
        Refusal::Label(Some(requirement)) => format!("no node that it can add has {requirement}"),
        Refusal::Label(None) => "the pod's node affinity is for other nodes, by their names".into(),
        Refusal::TooSmall { resource, needed, most } if most < needed => {
            let most = words::amount(resource, (*most).max(0));
            let needed = if resource == PODS {
                "a place".into()
            } else {
                format!("{} {resource}", words::amount(resource, *needed))
            };
            format!("no type is large enough: the pod needs {needed}, and the most beside the DaemonSets is {most}")
        }
        Refusal::TooSmall { .. } => "no one type has enough of all that the pod requests".into(),
        Refusal::Halted(halt) => halted(*halt),
        Refusal::LowPriority => "Cluster Autoscaler adds no node for a pod whose priority is below -10".into(),
        Refusal::MaxNodes(max_nodes) => format!("it is at its maximum of {}", counted(*max_nodes as usize, "node")),
        Refusal::Limit { resource, limit } => {
            format!("a node for the pod would take it over its limit of {limit} {resource}")
        }
        Refusal::MinValues(key) => format!("too few of its types hold the pod for the minValues of {key}"),
        Refusal::LostZone => "each of its zones that suits the pod is lost".into(),
        Refusal::Rules(reasons) => format!("the scheduler would keep the pod off a new node: {}", some_of(reasons, 4)),
        Refusal::TooManyNodes => format!("no more than {MAX_ADDED_NODES} nodes are added in a plan"),
    }
}

fn halted(halt: Halt) -> String {
    match halt {
        Halt::BoundsUnknown => "nothing says that it grows".into(),
        Halt::NodePoolUnknown => "its NodePool is not in the input".into(),
        Halt::NodePoolGone => "its NodePool has been deleted".into(),
        Halt::NodeClassMissing => "its node class does not exist".into(),
        Halt::NotReady => "its NodePool is not ready".into(),
        Halt::Static(size) => format!("it has a fixed size of {}", counted(size as usize, "node")),
        Halt::BackedOff => "Cluster Autoscaler has failed to grow it, and has backed off".into(),
    }
}

/// Says what is not known of a pool, as a clause.
pub(super) fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Bounds => "its bounds are not known; state them with --node-group, or pass --fixed-nodes".into(),
        Gap::NodePool => "its NodePool is not in the input; add it with -f, or pass --fixed-nodes".into(),
        Gap::Template => "it has no node that shows what a new one is like".into(),
        Gap::Shapes(names) => format!("the size of {} is not known; give it with --prices", some_of(names, 4)),
        Gap::OtherTypes => "the cloud may have types that are not known here; give them with --prices".into(),
        Gap::Label(key) => format!("what a new node has for {key} is not known"),
        Gap::Resource(name) => format!("which types have {name} is not known"),
        Gap::Autoscaler => "an eksctl config does not show that Cluster Autoscaler runs".into(),
        Gap::TooManyNodes => format!("a plan stops at {MAX_ADDED_NODES} new nodes"),
    }
}

/// One line for each pool that has turned a pod down.
pub(super) fn refusal_lines(refusals: &[PoolRefusal]) -> Vec<String> {
    refusals.iter().map(|it| format!("{}: {}", it.name, refusal(&it.refusal))).collect()
}

/// Describes a node by its type and its zone, as in "m6i.large spot in eu-west-1a".
fn kind_of(node: &Node) -> String {
    let mut text = node.instance_type().map_or("node".into(), ToString::to_string);
    if node.meta.labels.get(CAPACITY_TYPE_LABEL).is_some_and(|capacity_type| capacity_type == SPOT) {
        text += " spot";
    }
    if let Some(zone) = node.zone() {
        text += &format!(" in {zone}");
    }
    text
}

/// One line for each sort of node that the pools add, with how many.
pub(super) fn added_lines(added: &[AddedNode]) -> Vec<String> {
    let mut by_sort = IndexMap::<_, Vec<&AddedNode>>::new();
    for added in added {
        by_sort.entry((&added.pool_name, kind_of(&added.node))).or_default().push(added);
    }
    let line = |((pool, kind), nodes): ((_, String), Vec<&AddedNode>)| {
        let names = some_of(nodes.iter().map(|added| &added.node.meta.name), 3);
        let price = hourly(nodes.iter().map(|added| added.price).sum());
        format!("{pool} adds {} {kind}, for {price} an hour: {names}", nodes.len())
    };
    by_sort.into_iter().map(line).collect()
}

/// Writes a price, with a tilde before an estimate.
pub(super) fn hourly(price: Price) -> String {
    let mark = if price.is_estimate { "~" } else { "" };
    let n_decimals = if price.hourly.abs() < 1.0 { 3 } else { 2 };
    format!("{mark}{:.n_decimals$}", price.hourly)
}

/// Says what the tilde before a price means.
pub(super) fn estimate_note() -> String {
    let [core, gib, gpu] = RATES;
    format!("~ marks an estimate, at {core} a core, {gib} a GiB and {gpu} a GPU. --prices gives your own.")
}

/// The totals of all pools, before and after.
pub(super) fn totals(costs: &[PoolCost]) -> [Price; 2] {
    [costs.iter().map(|cost| cost.before.price).sum(), costs.iter().map(|cost| cost.after.price).sum()]
}

/// Whether the input is of a cloud or has prices. What an hour of a laptop costs is of no interest.
fn is_worth_showing(costs: &[PoolCost]) -> bool {
    costs.iter().any(|cost| cost.name.is_some() || (cost.before.n_nodes > 0 && !cost.before.price.is_estimate))
}

/// What each pool costs, in a sentence each.
pub(super) fn cost_lines(costs: &[PoolCost]) -> Vec<String> {
    let line = |PoolCost { name, before, after }: &PoolCost| {
        let name = name.as_deref().unwrap_or("In no pool");
        let mut line = format!("{name}: {} for {} an hour", counted(after.n_nodes, "node"), hourly(after.price));
        if before.n_nodes != after.n_nodes {
            line += &format!(", in place of {} for {}", before.n_nodes, hourly(before.price));
        }
        line
    };
    let mut lines: Vec<String> = costs.iter().filter(|_| is_worth_showing(costs)).map(line).collect();
    if !lines.is_empty() && totals(costs)[1].is_estimate {
        lines.push(estimate_note());
    }
    lines
}

/// Writes what each pool costs, and what the plan adds to that.
pub(super) fn write_costs(out: &mut dyn Write, costs: &[PoolCost]) -> io::Result<()> {
    if !is_worth_showing(costs) {
        return Ok(());
    }
    let mut table = Table::new(["POOL", "NODES", "HOURLY", "CHANGE"]);
    let mut add_row = |name: &str, before: NodesCost, after: NodesCost| {
        let more = after.price.hourly - before.price.hourly;
        let change = if more.abs() < 1e-9 { String::new() } else { format!("{more:+.3}") };
        table.push([name.into(), after.n_nodes.to_string(), hourly(after.price), change]);
    };
    for cost in costs {
        add_row(cost.name.as_deref().unwrap_or("(no pool)"), cost.before, cost.after);
    }
    let [before, after] = totals(costs);
    if costs.len() > 1 {
        let n_nodes = costs.iter().map(|cost| cost.after.n_nodes).sum();
        add_row("(all)", NodesCost { n_nodes, price: before }, NodesCost { n_nodes, price: after });
    }
    write_heading(out, "Cost")?;
    table.write(out)?;
    if after.is_estimate { writeln!(out, "{}", estimate_note()) } else { Ok(()) }
}
