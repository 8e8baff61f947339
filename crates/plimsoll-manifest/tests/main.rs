//! The tests are one program, since each more would take seconds to compile and link. List every file here.

mod apply;
mod autoscalers;
mod common;
mod crane;
mod damage;
mod documents;
mod eksctl;
mod files;
mod kind;
mod large_lists;
mod limits;
mod node_groups;
mod objects;
mod prices;
mod scenarios;
mod scheduler_config;
mod snapshots;
mod stored;
mod validation;
