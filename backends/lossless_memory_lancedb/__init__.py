"""The journal in LanceDB, on disk or on S3."""
