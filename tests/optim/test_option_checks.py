import numpy as np
import pytest

import andon


@pytest.mark.parametrize(("lr", "error"), [(np.float32(-1), ValueError), ("1e-3", TypeError)])
def test_a_bad_rate_is_refused_whatever_its_type(lib, lr, error):
    with pytest.raises(error):
        lib.optim.Adam([lib.ones(1, requires_grad=True)], lr=lr)


def test_bad_betas_in_a_group_leave_the_parameters_alone():
    weight = andon.ones(1, requires_grad=True)
    weight.grad = andon.ones(1)
    with pytest.raises(ValueError, match="betas"):
        andon.optim.Adam([{"params": [weight], "betas": (1.0, 1.0)}]).step()
    assert weight.item() == 1
