//! The tests are one program, since each more would take seconds to compile and link. List every file here.

mod answers;
mod api_server;
mod cli;
mod common;
mod devices;
mod diff;
mod kubeconfig;
mod new;
mod parity;
mod pools;
mod rebalance;
mod refused;
mod running;
mod simulate;
mod size;
mod snapshot;
mod windows;
