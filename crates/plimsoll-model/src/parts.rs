//! The parts of Plimsoll that run on a live cluster, each of which can be left out.

use std::fmt;

/// One of the jobs that `plimsoll run` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The scheduler binds pods to nodes, as kube-scheduler does.
    Scheduler,
    /// The metrics part scrapes kubelets and serves `metrics.k8s.io`, as metrics-server does.
    Metrics,
    /// The autoscaler sizes workloads, as the HorizontalPodAutoscaler controller does.
    Autoscaler,
    /// The sizer sets pods' requests, for the workloads that have a VerticalPodAutoscaler.
    Sizer,
    /// The rebalancer moves pods to better nodes.
    Rebalancer,
}

impl Part {
    /// Every part, in the order in which they are named to users.
    pub const ALL: [Self; 5] = [Self::Scheduler, Self::Metrics, Self::Autoscaler, Self::Sizer, Self::Rebalancer];

    /// Returns the word that stands for the part in `--only` and in the names of its roles.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduler => "scheduler",
            Self::Metrics => "metrics",
            Self::Autoscaler => "autoscaler",
            Self::Sizer => "sizer",
            Self::Rebalancer => "rebalancer",
        }
    }
}

/// The parts that a process or an installation runs. It is displayed as `--only` takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    /// Whether [`Part::Scheduler`] runs.
    pub scheduler: bool,
    /// Whether [`Part::Metrics`] runs.
    pub metrics: bool,
    /// Whether [`Part::Autoscaler`] runs.
    pub autoscaler: bool,
    /// Whether [`Part::Sizer`] runs.
    pub sizer: bool,
    /// Whether [`Part::Rebalancer`] runs.
    pub rebalancer: bool,
}

impl Parts {
    /// The choice that leaves no part out.
    pub const ALL: Self = Self { scheduler: true, metrics: true, autoscaler: true, sizer: true, rebalancer: true };

    /// Says whether `part` is among those that run.
    pub fn contains(self, part: Part) -> bool {
        match part {
            Part::Scheduler => self.scheduler,
            Part::Metrics => self.metrics,
            Part::Autoscaler => self.autoscaler,
            Part::Sizer => self.sizer,
            Part::Rebalancer => self.rebalancer,
        }
    }

    /// Returns the parts that run, in the order of [`Part::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Part> {
        Part::ALL.into_iter().filter(move |part| self.contains(*part))
    }
}

impl FromIterator<Part> for Parts {
    fn from_iter<I: IntoIterator<Item = Part>>(chosen: I) -> Self {
        let mut parts = Self::default();
        for part in chosen {
            match part {
                Part::Scheduler => parts.scheduler = true,
                Part::Metrics => parts.metrics = true,
                Part::Autoscaler => parts.autoscaler = true,
                Part::Sizer => parts.sizer = true,
                Part::Rebalancer => parts.rebalancer = true,
            }
        }
        parts
    }
}

impl fmt::Display for Parts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter().map(Part::name).collect();
        out.write_str(&names.join(","))
    }
}
