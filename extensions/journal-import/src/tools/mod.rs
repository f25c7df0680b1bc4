//! What the tools keep beside their transcripts, and what they call their files.

pub(crate) mod background;
pub(crate) mod names;
pub(crate) mod side_folder;
pub(crate) mod titles;
