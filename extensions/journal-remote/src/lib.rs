//! Verified copies of session journals, on S3 or in a folder.
