//! The tests are one program, since each more would take seconds to compile and link. List every file here.

mod clusters;
mod common;
mod signatures;
