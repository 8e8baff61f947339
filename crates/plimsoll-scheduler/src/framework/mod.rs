//! What a built-in plugin is written against: the trait that it implements, and the values that pass through it.
//!
//! Nothing here knows any plugin. Upstream: `pkg/scheduler/framework/interface.go`.

mod candidates;
mod cause;
mod plugin;
mod pre_bind;
mod score;
mod setup;
mod status;

pub(crate) use candidates::{Candidates, RejectionLog, ResourceView};
pub use cause::Cause;
pub(crate) use cause::{BlockingPods, CountedBy};
pub(crate) use plugin::{BuiltInPlugin, Context, Handle, PostFilterResult};
pub(crate) use pre_bind::Reserved;
pub use pre_bind::{Assumption, ClaimBinding, ClaimReservation, PreBindWrite};
pub(crate) use score::{MAX_SCORE, ScoreBasis, Scored};
pub(crate) use setup::{DefaultIn, EnabledAt, Setup, Warning};
pub use status::Change;
pub(crate) use status::{Code, ExtenderRejection, NoRejection, Status};
