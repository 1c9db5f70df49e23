//! The chart, the alert rules and the manual, as far as they can be checked with no cluster.

mod alerts;
mod chart;
mod dashboard;
mod linted;
mod manual;
mod platforms;
