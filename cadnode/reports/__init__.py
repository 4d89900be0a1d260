"""Internal: findings as DICOM objects."""
