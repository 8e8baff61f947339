//! The tests are one program, since each more would take seconds to compile and link. List every file here.

mod admission;
mod changes;
mod check;
mod common;
mod dead_nodes;
mod evidence;
mod explain;
mod fixes;
mod load;
mod packing;
mod platforms;
mod plugins;
mod references;
mod volumes;
mod workloads;
