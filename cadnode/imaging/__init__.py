"""Internal: a DICOM or plain file as pixels in a known polarity, colour space and spacing."""
