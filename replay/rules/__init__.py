"""The rules: admission, staleness, each finding, incidents, and what went unchecked."""
