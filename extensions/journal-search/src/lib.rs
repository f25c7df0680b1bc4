//! Searches the text of session journals.
