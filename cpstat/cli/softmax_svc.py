"""A support vector classifier that scores every class, however rare."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.svm import SVC


class SoftmaxSVC(SVC):
    """Conformal scores need only rank the rows. Platt scaling would add folds that lack classes."""

    def predict_proba(self, X: Any) -> np.ndarray:
        decision = self.decision_function(X)
        if decision.ndim == 1:
            decision = np.column_stack([-decision, decision])
        return softmax(decision, axis=1)
