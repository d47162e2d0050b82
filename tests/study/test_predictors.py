import pandas as pd
import pytest

from saltlib.study import predictors


def test_correlations_use_ranks():
    arms = pd.DataFrame({"renyi_efficiency": [1, 2, 3, 4, 90], "acoustic_gain": [2, 1, 3, 5, 4]})
    table = arms.assign(measure="cer", difference=[0, -1, -2, -3, -4])
    assert list(predictors.correlations(table).correlation) == pytest.approx([-1, -0.8])
    assert predictors.correlations(table.head(4)).empty
