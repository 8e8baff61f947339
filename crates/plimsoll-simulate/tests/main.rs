//! The tests are one program, since each more would take seconds to compile and link. List every file here.

mod case;
#[path = "../../plimsoll-plan/tests/common/mod.rs"]
mod common;
mod like_plan;
mod rebalancing;
mod scenarios;
mod sizing;
