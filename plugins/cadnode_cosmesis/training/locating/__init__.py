"""Training and evaluation of the detectors and the regression trees."""
