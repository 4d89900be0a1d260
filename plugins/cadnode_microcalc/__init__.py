"""Finds clusters of microcalcifications on mammograms, after Fung and colleagues."""

FALSE_MARK_RATES = (0.15, 0.5, 1.0, 2.0)
"""False marks for each normal image, at operating points 1 to 4."""

RECOMMENDED_OPERATING_POINT = 1
