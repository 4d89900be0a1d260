"""The paper's classifiers, as scikit-learn estimators for two classes."""

from ._ensemble import BootstrapEnsemble
from ._rvm import LinearRVM
from ._ssvm import SmoothSVM, SmoothSVMCV

__all__ = ["BootstrapEnsemble", "LinearRVM", "SmoothSVM", "SmoothSVMCV"]
