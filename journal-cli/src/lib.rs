//! Empty: the package is the `journal` binary.
//!
//! Its tests turn on the `remote` feature by depending on the package itself, and Cargo warns of a
//! dependency that has no library.
