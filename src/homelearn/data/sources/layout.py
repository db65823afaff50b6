"""Every rule that reads masks, splits and classes from paths. docs/data.md lists the same."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from homelearn.core.messages import log
from homelearn.core.text import some_of
from homelearn.data.sources.source import SPLIT_NAMES, Split, trainable

Folders = tuple[str, ...]

_UNLABELLED = {"unlabelled", "unlabeled", "unsupervised"}
_IMAGE_FOLDER = re.compile(r"(jpeg|png|raw|rgb)?[ _-]?(images?|imgs?)([ _-]?dir)?|leftimg8bit")
_SURE_MASKS = r"masks|annotations|ground[ _-]?truths?|trimaps|segmentation\w*|gtfine|gtcoarse"
_MAYBE_MASKS = r"mask|annotation|ann|labels?|gts?|segs?"
_MASK_FOLDER = re.compile(
    rf"(.*[ _-])?((?P<sure>{_SURE_MASKS})|{_MAYBE_MASKS})([ _-]?(dir|png|\d+))?"
)
_MASK_ENDING = re.compile(rf"[ ._-]({_SURE_MASKS}|{_MAYBE_MASKS})([ _-]?\d+)?$")
# Shorter names, such as the letters A and a, are often other classes.
_SHORTEST_JOINED = 3


@dataclass(frozen=True)
class Layout:
    labels: Sequence[str | None]
    splits: Sequence[Split]
    rules: list[str]


def find_masks(names: Sequence[str]) -> set[str]:
    """The files that annotate other images."""
    stems: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        folder, _, file = name.rpartition("/")
        stems[folder][name] = (file.rpartition(".")[0] or file).lower()
    siblings: dict[Folders, set[str]] = defaultdict(set)
    for folder in stems:
        parts = _parts(folder.lower())
        for depth, part in enumerate(parts):
            siblings[parts[:depth]].add(part)
        siblings[parts].add("")

    named = {folder: _mask_folder(_parts(folder.lower()), siblings) for folder in stems}
    pictures = {stem for f, own in stems.items() if not named[f] for stem in own.values()}
    masks: set[str] = set()
    for folder, own in stems.items():
        bare = {name: _MASK_ENDING.sub("", stem) for name, stem in own.items()}
        paired = sum(stem in pictures for stem in bare.values())
        if pictures and (named[folder] == "sure" or (named[folder] and 2 * paired > len(own))):
            masks.update(own)
        else:
            masks.update(n for n, stem in bare.items() if stem != own[n] and stem in pictures)
    return masks


def _mask_folder(parts: Folders, siblings: dict[Folders, set[str]]) -> str:
    """ "sure", "if paired" with images by name, or "". A class may be called mask, or GT."""
    for depth, part in enumerate(parts):
        if not (match := _MASK_FOLDER.fullmatch(part)):
            continue
        others = siblings[parts[:depth]] - {part}
        if any(_IMAGE_FOLDER.fullmatch(re.split("[ _-]", other)[-1]) for other in others):
            return "sure"
        is_class = any(re.match(r"(no|non|without|un)[ _-]?mask", each) for each in (part, *others))
        is_beside_images = "" in others or any(map(split_of, others))
        if not is_class and (match["sure"] or is_beside_images):
            return "if paired"
    return ""


def read_layout(names: Sequence[str]) -> Layout:
    folders = [name.rpartition("/")[0] for name in names]
    paths = {folder: _telling(_parts(folder)) for folder in set(folders)}
    rules = []
    while (wrapper := _wrapper(set(paths.values()))) is not None:
        paths = {folder: parts[1:] for folder, parts in paths.items()}
        rules.append(f"The folder {wrapper} only wraps the rest.")

    split_at = dict.fromkeys(paths, SPLIT_NAMES["train"])
    for depth in (0, 1):
        level = {parts[depth] for parts in paths.values() if len(parts) > depth}
        if not (found := _splits_among(level)):
            continue
        is_held = set(found.values()) != {"train"}
        for folder, parts in paths.items():
            own = parts[depth] if len(parts) > depth else ""
            paths[folder] = parts[:depth] + parts[depth + 1 :] if own in found else ()
            is_unlabelled = _UNLABELLED & {part.lower() for part in parts}
            elsewhere: Split = "other" if is_held and not is_unlabelled else "train"
            split_at[folder] = found.get(own, elsewhere)
        rules.append(f"These folders are splits: {some_of(sorted(found))}.")
        break

    label_at = {
        folder: parts[0] if parts and parts[0].lower() not in _UNLABELLED else None
        for folder, parts in paths.items()
    }
    labels = joined_spellings([label_at[folder] for folder in folders])
    rules.append("Sub-folders name the classes." if any(labels) else "No folder names a class.")
    return Layout(labels, trainable([split_at[folder] for folder in folders]), rules)


def split_of(name: str) -> tuple[Split, str] | None:
    """The split that a word of `name` stands for, and the other words."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for place, word in enumerate(words):
        if split := SPLIT_NAMES.get(re.sub("(set|data|images)$", "", word)):
            return split, " ".join(words[:place] + words[place + 1 :])
    return None


def joined_spellings(labels: Sequence[str | None]) -> list[str | None]:
    """Names that differ only in case or in spaces become the commonest of them."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for label, _ in Counter(filter(None, labels)).most_common():
        plain = " ".join(unicodedata.normalize("NFC", label).split())
        spellings[plain.casefold() if len(plain) >= _SHORTEST_JOINED else plain].append(label)
    chosen: dict[str | None, str | None] = {}
    for own in spellings.values():
        chosen |= dict.fromkeys(own, name := unicodedata.normalize("NFC", own[0]).strip())
        if len(own) > 1:
            log.warning(f"One class, '{name}', is spelled {some_of([repr(each) for each in own])}.")
    return [chosen.get(label) or None for label in labels]


def shared_folder(names: Sequence[str]) -> str:
    """The folder that holds all of `names`, with its closing slash, or ""."""
    common = posixpath.commonpath([posixpath.dirname(min(names)), posixpath.dirname(max(names))])
    return f"{common}/" if common else ""


def _parts(folder: str) -> Folders:
    return tuple(filter(None, folder.split("/")))


def _telling(parts: Folders) -> Folders:
    """Without folders such as images/, and without the repeat that unpacking a split leaves."""
    return tuple(
        part
        for depth, part in enumerate(parts)
        if not _IMAGE_FOLDER.fullmatch(part.lower())
        and not (depth and part == parts[depth - 1] and part.lower() != "train" and split_of(part))
    )


def _wrapper(paths: set[Folders]) -> str | None:
    """A lone folder. With images beside it, it is a class, unless it holds several folders."""
    tops = {parts[0] for parts in paths if parts}
    inner = {parts[1] for parts in paths if len(parts) > 1}
    return min(tops) if len(tops) == 1 and (() not in paths or len(inner) > 1) else None


def _splits_among(folders: Iterable[str]) -> dict[str, Split]:
    """A class may be called train, or test_tube. So splits come in pairs, or stand alone."""
    folders = [folder for folder in folders if folder.lower() not in _UNLABELLED]
    named = {folder: found for folder in folders if (found := split_of(folder))}
    for split, rest in sorted(named.values()):
        alike = {folder: own for folder, (own, other) in named.items() if other == rest}
        is_pair = split == "train" and len(set(alike.values())) > 1
        if is_pair or (len(alike) == len(folders) and not rest):
            return alike
    return {}
