//! `journal push`, `journal pull` and `journal ls URL`. The work is done by `journal-remote`.
//!
//! The arguments are in every build, so that one without the `remote` feature can say how to get it.

#[cfg(feature = "remote")]
mod advice;
mod args;
#[cfg(feature = "remote")]
mod run;
#[cfg(feature = "remote")]
mod sink;

pub use self::args::{AccessArgs, PullArgs, PushArgs};
#[cfg(feature = "remote")]
pub use self::run::{list, pull, push};
#[cfg(not(feature = "remote"))]
pub use self::unavailable::{list, pull, push};

#[cfg(not(feature = "remote"))]
mod unavailable {
    use super::{AccessArgs, PullArgs, PushArgs};
    use crate::context::Context;
    use crate::failure::{Failure, Result};

    pub fn push(_: PushArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    pub fn pull(_: PullArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    pub fn list(_: &str, _: &AccessArgs, _: &mut Context) -> Result<()> {
        Err(how_to_get_it())
    }

    fn how_to_get_it() -> Failure {
        Failure::usage("this build has no remotes; build it with the feature `remote`")
    }
}
