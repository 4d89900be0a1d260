"""Internal: DIMSE and DICOMweb, in and out."""
