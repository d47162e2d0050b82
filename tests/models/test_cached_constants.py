import pytest
import torch
from threadpoolctl import threadpool_limits

from saltlib.models.components import spectral
from saltlib.models.vocoders import dsp


@pytest.mark.parametrize("get_constant", [dsp._get_inverse_filters, spectral.get_harmonic_combs])
def test_cached_constants_do_not_depend_on_thread_count(get_constant):
    values = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            values.append(torch.as_tensor(get_constant.__wrapped__()))
    assert torch.equal(*values)
