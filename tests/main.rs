//! The real binary on the real kernel: one file for each promise or feature, and one rig.

mod clients;
mod rig;
mod servers;

mod promise_1_one_credential;
mod promise_2_shell_reaches_none;
mod promise_3_declared_programs;
mod promise_4_secret_paths;
mod promise_5_redaction;
mod promise_6_writes;
mod promise_7_no_widening;
mod promise_8_fails_closed;

mod actions;
mod agents;
mod approvals;
mod argv_policy;
mod audit;
mod bounds;
mod calendar;
mod check;
mod credentials;
mod docs;
mod doctor;
mod everyday_work;
mod explain;
mod faults;
mod fleet;
mod github;
mod helpers_behind_the_gate;
mod hosts;
mod init;
mod installation;
mod interactive;
mod launch;
mod ledger;
mod mcp;
mod placeholders;
mod presets;
mod registry;
mod same_as_bash;
mod setup;
mod shims;
mod starting;
mod without_namespaces;
