"""A file that the hub does not deliver is not an absent one."""

import huggingface_hub
import pytest
from huggingface_hub import errors


def caused_by(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


class NotFound(Exception):
    """As from a mirror, which leaves out the hub's own header."""

    class response:
        status_code = 404


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (caused_by(TimeoutError("timed out")), 2),
        (TimeoutError("timed out"), 2),
        (caused_by(NotFound()), 0),
        (errors.EntryNotFoundError("404"), 0),
    ],
)
def test_only_a_404_means_that_a_model_has_no_chat_template(shop, monkeypatch, error, status):
    folder, shop.model = shop.model, "someone/model"

    def download(repository, name, revision):
        if name == "chat_template.jinja":
            raise error
        return folder / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    printed = shop.render("--dry-run", status=status)
    failed = "could not download chat_template.jinja of someone/model: timed out"
    assert (failed if status else "no chat template") in printed
