import pytest

from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import MULTI_BYTE
from tritongen.smoke.session import Session, is_cumulative

HIDDEN = ServedModel("hidden", {}, frozenset({"text_output"}), decoupled=True, assumed=True)


def answer(*chunks):
    session = Session(client=None, model=HIDDEN, models={})
    responses = tuple({"text_output": [chunk]} for chunk in chunks)
    return session.read(MULTI_BYTE, Exchange(None, responses))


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


@pytest.mark.parametrize(
    ("chunks", "plain", "grows"),
    [
        ([" June", " June, July", ""], " June, July", True),
        ([" June", " June,"], " June, July", False),
        ([" July", " June, July"], " June, July", False),
        ([" ha", " ha", " ha"], " ha ha ha", False),
        ([" a", " and"], " a and", False),
    ],
)
def test_few_chunks_of_a_hidden_model_are_deltas_unless_they_grow_into_the_plain_reply(
    chunks, plain, grows
):
    assert answer(*chunks).text == "".join(chunks)
    assert answer(*chunks).grows_into(answer(plain)) == grows
