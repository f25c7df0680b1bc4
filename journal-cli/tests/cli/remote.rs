//! `push`, `pull` and `ls URL`.
