//! ImageLocality prefers nodes that have the pod's images, the more so the larger and the more widespread they are.
//!
//! Upstream: `pkg/scheduler/framework/plugins/imagelocality/image_locality.go`.

use foldhash::HashMap;
use plimsoll_model::{ExtensionPoint, Feature, Pod, Str, format_str};

use crate::framework::{BuiltInPlugin, Context, DefaultIn, MAX_SCORE, NoRejection, ScoreBasis, Scored};
use crate::sets::{Members, NodeSet, Tiers};
use crate::state::{ClusterState, NodeUpdate, PodRequests};

const MIB: i64 = 1 << 20;
/// A node whose images add up to no more than this scores 0.
const MIN_BYTES: i64 = 23 * MIB;
/// A node whose images add up to this for each of the pod's containers gets the highest score.
const MAX_BYTES_PER_CONTAINER: i64 = 1000 * MIB;

#[derive(Clone, Debug, Default)]
pub(crate) struct ImageLocality;

/// An image that some nodes have.
pub(crate) struct Image {
    /// What the first node to have the image reported, in bytes.
    size: i64,
    nodes: Members,
}

/// The images that a pod needs.
#[derive(Default)]
pub(crate) struct Wanted {
    /// Their names, as a node would list them.
    names: Vec<Str>,
    /// How many of them raise the sum that gets the highest score.
    n_counted: usize,
}

impl BuiltInPlugin for ImageLocality {
    const NAME: &'static str = "ImageLocality";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[ExtensionPoint::Score];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = NoRejection;
    /// The nodes' images, by name.
    type PluginState = HashMap<Str, Image>;
    type ClassState = Wanted;
    type CycleState = ();

    fn handle_node(images: &mut Self::PluginState, update: &NodeUpdate) {
        let old = update.old.as_ref().map_or(&[][..], |node| &node.images);
        let new = update.new.as_ref().map_or(&[][..], |node| &node.images);
        if old == new {
            return;
        }
        for (name, _) in old {
            let was_last = images.get_mut(name).is_some_and(|image| image.nodes.remove(update.id));
            if was_last {
                images.remove(name);
            }
        }
        for (name, size) in new {
            let image = images.entry(name.clone()).or_insert(Image { size: *size, nodes: Members::One(update.id) });
            image.nodes.insert(update.id);
        }
    }

    fn compile(&self, pod: &Pod, _: &PodRequests, _: &mut Self::PluginState, cluster: &mut ClusterState) -> Wanted {
        let has = |feature| cluster.release.has(feature);
        let init_containers = pod.spec.init_containers.iter().filter(|_| has(Feature::InitContainerImages));
        let mut names: Vec<Str> = init_containers.chain(&pod.spec.containers).map(|it| with_tag(&it.image)).collect();
        let n_containers = names.len();
        names.extend(pod.spec.image_volumes.iter().filter(|_| has(Feature::ImageVolumesAreSummed)).map(with_tag));
        Wanted { n_counted: if has(Feature::ImageVolumesAreCounted) { names.len() } else { n_containers }, names }
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        let mut sums = None;
        for image in context.class_state.names.iter().filter_map(|name| context.plugin_state.get(name)) {
            // An image that few nodes have counts for less, or its pods would all gather on those.
            let share_of_nodes = image.nodes.len() as f64 / context.cluster.nodes.all.len() as f64;
            let bytes = (image.size as f64 * share_of_nodes) as i64;
            let sums = sums.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0i64));
            sums.update(&image.nodes.to_set(), |sum| sum.saturating_add(bytes));
        }
        let Some(sums) = sums else { return Scored::Uniform(0) };
        let max_bytes = MAX_BYTES_PER_CONTAINER * context.class_state.n_counted.max(1) as i64;
        Scored::Tiers(
            sums.map(|sum| MAX_SCORE * (sum.clamp(MIN_BYTES, max_bytes) - MIN_BYTES) / (max_bytes - MIN_BYTES)),
        )
    }

    fn score_basis(&self, _: &Context<'_, Self>) -> ScoreBasis {
        ScoreBasis::Unasked
    }
}

/// The image's name with its tag spelt out. A colon before the last slash is that of a registry's port.
fn with_tag(image: &Str) -> Str {
    let has_tag = image.bytes().rfind(|byte| b":/".contains(byte)) == Some(b':');
    if has_tag { image.clone() } else { format_str!("{image}:latest") }
}

#[cfg(test)]
mod reference {
    use plimsoll_model::Node;

    use crate::tests::reference::{Case, Reference};

    const MIB: i64 = 1 << 20;

    fn size_on(node: &Node, image: &str) -> Option<i64> {
        node.images.iter().find(|(name, _)| name == image).map(|(_, size)| *size)
    }

    fn score(case: &Case<'_>, node: &Node) -> i64 {
        let nodes = &case.world.nodes;
        let mut sum = 0;
        let mut most = 0;
        for container in case.pod.spec.all_containers() {
            let is_tagged = container.image.rsplit('/').next().unwrap().contains(':');
            let image = format!("{}{}", container.image, if is_tagged { "" } else { ":latest" });
            if let Some(size) = size_on(node, &image) {
                let n_holders = nodes.iter().filter(|other| size_on(other, &image).is_some()).count();
                sum += (size as f64 * (n_holders as f64 / nodes.len() as f64)) as i64;
            }
            most += 1000 * MIB;
        }
        100 * (sum.clamp(23 * MIB, most) - 23 * MIB) / (most - 23 * MIB)
    }

    impl Reference for super::ImageLocality {
        fn score(case: &Case<'_>, feasible: &[&Node]) -> Vec<i64> {
            feasible.iter().map(|node| score(case, node)).collect()
        }
    }
}
