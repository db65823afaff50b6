"""Fetching the weights of a default, or finding out quickly that they cannot be had."""

import re
import time
from typing import Any

import huggingface_hub as hub

from homelearn.core.messages import log
from homelearn.errors import HomelearnError, explained
from homelearn.models.options import DEFAULT_BACKBONE

_FILE = "model.safetensors"
_PATIENCE_SECONDS = 10
_PAUSES_SECONDS = (1, 2, 4, 8)
_LONGEST_PAUSE_SECONDS = 300
_MAY_PASS = (408, 429, 500, 502, 503, 504)
_CANNOT_BE_HAD = "The weights of {} cannot be had from the Hugging Face hub"
_COPY = "For a copy, give --encoder local-dir:FOLDER, and to `train` also --pretrained."


class HubUnreachable(HomelearnError):
    """It gave no answer at all, as on a machine without a network."""


def default_weights(name: str = DEFAULT_BACKBONE) -> str:
    """The path of the file. Once it is in the hub's cache, no request is made."""
    cached = hub.try_to_load_from_cache(f"timm/{name}", _FILE)
    if isinstance(cached, str):
        return cached
    _check_hub(name)
    problem = f"Run this again, as the download of {name} stopped"
    with explained(problem, Exception):
        return hub.hf_hub_download(f"timm/{name}", _FILE)


def _check_hub(name: str) -> None:
    """A hub that answers with an error will be back, so that is no reason to go without it."""
    response = _refusal(name)
    for usual_pause in _PAUSES_SECONDS:
        if response is None or response.status_code not in _MAY_PASS:
            break
        pause = _asked_pause(response) or usual_pause
        if pause > _LONGEST_PAUSE_SECONDS:
            break
        log.warning(f"The hub answers {response.status_code}. Trying again in {pause} s.")
        time.sleep(pause)
        response = _refusal(name, has_answered=True)
    if response is not None:
        raise HomelearnError(
            f"{_CANNOT_BE_HAD.format(name)}, which answers {response.status_code}. Run this "
            f"again later. `train` can do without them, with --no-pretrained. {_COPY}"
        )


def _refusal(name: str, has_answered: bool = False) -> Any:
    """The hub's response, if it is an error. A download would try again for minutes."""
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(f"timm/{name}", _FILE), timeout=_PATIENCE_SECONDS)
    except Exception as error:
        response = getattr(error, "response", None)
        if response is not None:
            return response
        kind = HomelearnError if has_answered else HubUnreachable
        raise kind(f"{_CANNOT_BE_HAD.format(name)} ({type(error).__name__}). {_COPY}") from error
    return None


def _asked_pause(response: Any) -> int:
    """In seconds, by the usual header or by that of the hub's rate limit."""
    asked = re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
    if response.status_code == 429:
        asked = asked or re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
    return int(asked[1]) if asked else 0
