"""The paper's three learners (section 5.4) as scikit-learn classifiers of ordered grades.

Each standardises its own input and, once fitted, holds plain arrays only, so that a model can be
stored without pickle.
"""

from cadnode_cosmesis.estimators._base import Grader
from cadnode_cosmesis.estimators._ksvc import KernelSVC
from cadnode_cosmesis.estimators._lasso import LassoGrader
from cadnode_cosmesis.estimators._ordinal_net import OrdinalNet

__all__ = ["Grader", "KernelSVC", "LassoGrader", "OrdinalNet"]
