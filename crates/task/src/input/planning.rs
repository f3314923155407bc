//! What an input is told before it plans.

use mapjob_model::Pushdown;

use crate::waiting::Waiting;

#[derive(Default)]
pub(crate) struct Planning<'a> {
    /// The snapshot to plan in.
    #[cfg_attr(not(feature = "databases"), expect(dead_code))]
    pub snapshot: Option<&'a str>,
    /// Where to tell of a wait for whoever writes the input. With `None` the plan is only to be looked at.
    pub waiting: Option<&'a Waiting>,
    /// What tasks will pass over, if the plan's notes are to tell of that.
    pub explained: Pushdown,
}
