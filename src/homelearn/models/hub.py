"""Fetching the default backbone's weights, or finding out quickly that they cannot be had."""

import huggingface_hub as hub

from homelearn.errors import HomelearnError, explained
from homelearn.models.options import DEFAULT_BACKBONE

_FILE = f"timm/{DEFAULT_BACKBONE}", "model.safetensors"
_PATIENCE_SECONDS = 10


class HubUnreachable(HomelearnError):
    pass


def default_weights() -> str:
    """The path of the file. Once it is in the hub's cache, no request is made."""
    cached = hub.try_to_load_from_cache(*_FILE)
    if isinstance(cached, str):
        return cached
    try:
        # A download would try again for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(*_FILE), timeout=_PATIENCE_SECONDS)
    except Exception as error:
        raise HubUnreachable(
            f"The weights of {DEFAULT_BACKBONE} cannot be had from the Hugging Face hub "
            f"({type(error).__name__}). For a copy, give --pretrained --encoder local-dir:FOLDER."
        ) from error
    problem = f"Run this again, or give --no-pretrained: the download of {DEFAULT_BACKBONE} stopped"
    with explained(problem, Exception):
        return hub.hf_hub_download(*_FILE)
