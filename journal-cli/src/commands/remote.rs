//! `journal push`, `journal pull`, `journal ls URL` and `journal rm --remote`. The work is done by `journal-remote`.
//!
//! The arguments are in every build, so that one without the `remote` feature can say how to get it.

#[cfg(feature = "remote")]
mod advice;
#[cfg(feature = "remote")]
mod all;
mod args;
#[cfg(feature = "remote")]
mod lines;
#[cfg(feature = "remote")]
mod list;
#[cfg(feature = "remote")]
mod run;
#[cfg(feature = "remote")]
mod sink;

pub use self::args::{AccessArgs, CredentialArgs, PullArgs, PushArgs};
#[cfg(not(feature = "remote"))]
pub use self::unavailable::{Removals, evidence, list, pull, push};
#[cfg(feature = "remote")]
pub use self::{
    list::list,
    run::{Removals, evidence, pull, push},
};

#[cfg(not(feature = "remote"))]
mod unavailable {
    use journal_checkpoint::audit::Evidence;
    use journal_core::SessionId;

    use super::{AccessArgs, CredentialArgs, PullArgs, PushArgs};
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

    pub fn evidence(_: &str, _: &CredentialArgs) -> Result<Evidence> {
        Err(how_to_get_it())
    }

    pub enum Removals {}

    impl Removals {
        pub fn connect(_: &str, _: &CredentialArgs) -> Result<Self> {
            Err(how_to_get_it())
        }

        pub fn url(&self) -> &str {
            match *self {}
        }

        pub fn subagents(&self, _: &SessionId) -> Result<Vec<SessionId>> {
            match *self {}
        }

        pub fn copies(&self, _: &SessionId) -> Result<Vec<SessionId>> {
            match *self {}
        }

        pub fn remove(&self, _: &SessionId) -> Result<()> {
            match *self {}
        }
    }

    fn how_to_get_it() -> Failure {
        Failure::usage("this build has no remotes; build it with the feature `remote`")
    }
}
