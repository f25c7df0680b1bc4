//! Reading, which takes no lock and writes nothing.
//!
//! A [`survey`] decides where the journal ends and whether it is ok, torn or damaged. The bytes up
//! to that end are never taken back, so the [`View`] that results can be read in any order while a
//! writer goes on.

mod backward;
mod follow;
mod forward;
mod layout;
mod lines;
mod overview;
mod parallel;
mod raw;
mod reader;
mod row_survey;
mod rows;
mod scan;
mod skim;
mod skim_all;
mod survey;
mod view;
mod walk;

pub use backward::Backward;
pub use follow::Follower;
pub use forward::Records;
pub use overview::Overview;
pub(crate) use overview::{is_event, time_of_event};
pub use raw::{RawEntry, RawScan};
pub use reader::{Reader, SnapshotFile, Status};
pub use skim::{Sieve, Skim};
pub use skim_all::{Finding, Findings, skim_all};
pub use survey::Depth;
pub use view::{State, View};

pub(crate) use reader::LiveWriter;
pub(crate) use row_survey::{survey_rows, unchecked_view};
pub(crate) use rows::Parts;
pub(crate) use rows::{RecentLines, Source};
pub(crate) use survey::{Survey, survey};
