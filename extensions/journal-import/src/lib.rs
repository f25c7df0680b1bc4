//! Imports coding agents' transcripts into session journals, and exports them again.
