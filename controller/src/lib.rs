//! The controller's edges. Watches fill the core's picture of the fleet, the core decides the next single effect, and
//! [`io`] carries it out and feeds the result back.

pub mod io;
