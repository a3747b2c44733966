//! Exhausted time, memory, descriptors and CPU, and the process's own failures.

mod capacity;
mod costly;
mod deadlines;
mod fairness;
mod floods;
mod http3;
mod memory;
mod panics;
mod shutdown;
mod slow_readers;
mod source_ports;
mod stalled_sinks;
mod uploads;
