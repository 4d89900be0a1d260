"""From a marked set of mammograms to a model folder and its FROC curves."""
