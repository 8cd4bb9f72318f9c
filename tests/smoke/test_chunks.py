import pytest

from tritongen.smoke.session import is_cumulative


@pytest.mark.parametrize(
    ("chunks", "unexpected", "expected"),
    [
        ([" June", " June,", " June, July"], True, True),
        ([" June", " June, July", " June, July"], False, True),
        ([" June, July", " June, July"], False, True),
        ([" June", ", July"], False, False),
    ],
)
def test_few_chunks_count_as_cumulative_only_from_a_model_known_for_it(
    chunks, unexpected, expected
):
    assert (is_cumulative(chunks), is_cumulative(chunks, expected=True)) == (unexpected, expected)
