import pytest
import torch

from squad_workbench.networks.encoded import StateCache, rounded


@pytest.mark.parametrize("scale", [1, 1e8], ids=["fits half precision", "overflows it"])
def test_stored_states_equal_fresh_ones_and_are_finite(tmp_path, scale):
    ids = torch.tensor([[1, 2, 3], [4, 5, 6]])
    batch = {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": ids > 0}
    states = torch.randn(2, 3, 8, generator=torch.Generator().manual_seed(0))
    states[0, 1] *= scale
    cache = StateCache(str(tmp_path), 1)
    fresh = cache.states(batch, lambda _: states)
    stored = cache.states(batch, lambda _: pytest.fail("encoded twice"))
    assert torch.equal(fresh, stored) and torch.equal(stored, rounded(states))
    assert torch.allclose(stored, states, rtol=1e-3, atol=1e-4)


def test_exact_states_serve_rounded_ones_and_never_the_reverse(tmp_path):
    ids = torch.tensor([[1, 2, 3]])
    batch = {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": ids > 0}
    states = torch.randn(1, 3, 8, generator=torch.Generator().manual_seed(0))
    StateCache(f"{tmp_path} one", 1, exact=True).states(batch, lambda _: states)
    served = StateCache(f"{tmp_path} one", 1).states(batch, lambda _: pytest.fail("encoded twice"))
    assert torch.equal(served, rounded(states)) and not torch.equal(served, states)
    StateCache(f"{tmp_path} two", 1).states(batch, lambda _: states)
    assert torch.equal(StateCache(f"{tmp_path} two", 1, exact=True).states(batch, lambda _: states), states)
