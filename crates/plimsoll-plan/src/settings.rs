//! What every question is asked with, and the cluster that is set up from it.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, Doubt, Staging, Unjudged, WorkloadId};
use plimsoll_load::Forecast;
use plimsoll_manifest::{Diagnostic, Input, Uncounted, newest_figure, zone_warning};
use plimsoll_model::{Figures, ListedPrice, Object, Str};
use plimsoll_scheduler::Profiles;

/// The choices that a command's flags make, and the usage that its input shows.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The scheduler's profiles.
    pub profiles: Profiles,
    /// The scheduler that every unbound pod is taken to name, in place of its own.
    pub scheduler: Option<Str>,
    /// When the pods that the plan places start, in seconds since the Unix epoch. `None` is after all others.
    pub now: Option<i64>,
    /// Whether no node autoscaler acts.
    pub has_fixed_nodes: bool,
    /// The user's prices, with the shapes of some instance types.
    pub prices: Arc<[ListedPrice]>,
    /// The load that the profiles which place by load go by. See [`forecast()`](crate::forecast()).
    pub forecast: Option<Arc<Forecast>>,
    /// The figures that stand in for Crane's annotations, and their time. See [`figures()`](crate::figures()).
    pub figures: Option<(Arc<Figures>, i64)>,
}

/// Is told, now and then, how many steps are done and how many are known of.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize);

impl Settings {
    /// Sets up the cluster that the input describes, with a warning if Crane's annotations seem to be in another zone.
    pub(crate) fn set_up(
        &self,
        input: &Input,
        staging: Staging,
    ) -> Result<(Cluster, Vec<Diagnostic>), Box<Diagnostic>> {
        let settings = plimsoll_cluster::Settings {
            profiles: self.profiles.clone(),
            scheduler_name: self.scheduler.clone(),
            now: self.now,
            startup_delay: None,
            has_fixed_nodes: self.has_fixed_nodes,
            node_startup_delay: 0,
            prices: self.prices.clone(),
            staging,
            coverage: input.coverage.clone(),
            taken_at: input.taken_at,
        };
        let mut cluster =
            Cluster::new(&input.objects, &input.updates, &settings).map_err(|error| diagnose(&error, input))?;
        if let Some(forecast) = &self.forecast {
            cluster.set_forecast(forecast.clone());
        }
        if let Some((figures, now)) = &self.figures {
            cluster.set_figures(Some(figures), *now);
        }
        let nodes =
            input.objects.iter().filter_map(|it| if let Object::Node(node) = it { Some(&**node) } else { None });
        let Some(newest) = newest_figure(nodes) else { return Ok((cluster, Vec::new())) };
        let now = self.now.or(input.taken_at);
        cluster.set_figures(None, now.unwrap_or(newest));
        Ok((cluster, zone_warning(newest, now).into_iter().collect()))
    }
}

/// All that an answer from this cluster cannot cover.
pub(crate) fn unjudged(input: &Input, cluster: &Cluster) -> Vec<Unjudged> {
    let of_operator = |resource: &Uncounted| Unjudged {
        subject: WorkloadId { kind: resource.kind.clone(), key: resource.key.clone() },
        doubt: Doubt::MakesPods,
    };
    cluster.unjudged().cloned().chain(input.uncounted.iter().map(of_operator)).collect()
}

/// The cluster's error, with its cure and its place in the user's files.
pub(crate) fn diagnose(error: &plimsoll_cluster::Error, input: &Input) -> Box<Diagnostic> {
    let origin = error.position().and_then(|position| input.origin(position.get())).cloned();
    Box::new(Diagnostic { origin, ..Diagnostic::error(error.to_string()).help(error.cure()) })
}
