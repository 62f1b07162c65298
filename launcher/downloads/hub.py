"""A repository's files, and their place in the hub's cache, which other programs share."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import HfApi, RepoFile, constants, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from launcher.downloads.errors import OnlyCheckpoint, Unreachable
from launcher.downloads.failures import gated
from launcher.downloads.places import cache_folder_of
from launcher.downloads.references import Repository, is_inside
from launcher.downloads.remote import Remote
from launcher.models.names import (
    by_label,
    is_gguf,
    joined_name,
    labels_meant,
    part_names,
    piece_names,
    projector_for,
)
from launcher.settings.near_misses import nearest
from runtime.errors import UsageError
from runtime.files import once_released
from runtime.long_paths import extended, openable

_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NAMED_LABELS = 40


@dataclass(frozen=True)
class Listing:
    repository: Repository
    commit: str
    licence: str
    files: Mapping[str, Remote]

    def models(self, projectors: bool = False) -> dict[str, list[Remote]]:
        """Those that the reference leaves open, by label."""
        wanted = self.repository
        if file := joined_name(wanted.file) or wanted.file:
            if not is_gguf(file):
                raise self._without_gguf(f"{wanted} is not a GGUF file.")
            return {file: self.named(part_names(file))}
        inside = f"{wanted.folder}/" if wanted.folder else ""
        if not (models := by_label((x for x in self.files if x.startswith(inside)), projectors)):
            if projectors:
                raise UsageError(f"{wanted} holds no projector.", "Name a file with mmproj in it.")
            raise self._without_gguf(f"{wanted} holds no GGUF model.")
        labels = self._labels_meant(models) if wanted.label else [*models]
        return {
            label: [self.files[name] for name in models[label]]
            if len(labels) > 1
            else self.named(part_names(models[label][0]))
            for label in labels
        }

    def named(self, names: Sequence[str]) -> list[Remote]:
        if missing := next((name for name in names if name not in self.files), None):
            meant = nearest(missing, {name: name for name in self.files}, cutoff=0.8)
            raise UsageError(
                f"{self.repository.name} has no file {missing}.",
                f"The nearest is {meant}." if meant else "It may have been renamed or removed.",
            )
        return [self.files[name] for name in names]

    def projector_for(self, model: Remote) -> Remote | None:
        name = None if self.repository.file else projector_for(model.name, self.files)
        return self.files[name] if name else None

    def blob_path(self, remote: Remote) -> Path:
        return openable(cache_folder_of(self.repository) / "blobs" / remote.digest)

    def cached_path(self, remote: Remote) -> Path:
        return openable(cache_folder_of(self.repository) / "snapshots" / self.commit / remote.name)

    def name_blob(self, remote: Remote) -> None:
        """As huggingface_hub would."""
        blob, path = self.blob_path(remote), self.cached_path(remote)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                path.symlink_to(os.path.relpath(extended(blob), extended(path.parent)))
        if not path.exists():
            # Windows lets few users make links.
            once_released(lambda: blob.replace(path))
        if self.repository.revision != self.commit:
            pointer = cache_folder_of(self.repository) / "refs" / self.repository.revision
            pointer.parent.mkdir(parents=True, exist_ok=True)
            pointer.write_text(self.commit, encoding="ascii")

    def _labels_meant(self, models: Mapping[str, Sequence[str]]) -> list[str]:
        wanted = self.repository
        labels = labels_meant(wanted.label, models) or [
            label for label, names in models.items() if labels_meant(wanted.label, [names[0][:-5]])
        ]
        if len(labels) != 1:
            cause = f"has {'several' if labels else 'no'} {wanted.label}"
            choices = ", ".join([*(labels or models)][:_NAMED_LABELS])
            remedy = f"After the colon, put one of: {choices}."
            raise UsageError(f"{wanted.name} {cause}.", remedy)
        return labels

    def _without_gguf(self, cause: str) -> UsageError:
        name = self.repository.name
        if any(file.endswith(".safetensors") for file in self.files):
            remedy = f"Look for a GGUF version of it, or make one: pannier convert {name}"
            return OnlyCheckpoint(cause, remedy)
        return UsageError(cause, "Choose a repository or a file with GGUF in its name.")


def list_repository(repository: Repository, anonymous: bool = False) -> Listing:
    token, name = False if anonymous else None, repository.name
    api, headers, files = HfApi(token=token), build_hf_headers(token=token), {}
    try:
        info = api.model_info(
            name,
            revision=None if repository.revision == "main" else repository.revision,
            timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
        )
        if not _DIGEST.fullmatch(commit := info.sha or ""):
            raise ValueError
        # By its commit, so that all parts are of one version.
        for file in api.list_repo_tree(name, recursive=True, revision=commit):
            if isinstance(file, RepoFile) and is_inside(file.path):
                digest = file.lfs.sha256 if file.lfs else file.blob_id
                # The hub shows a gated repository's names to all, and masks its digests.
                if {*digest} == {"*"}:
                    raise gated(repository)
                if not _DIGEST.fullmatch(digest):
                    raise ValueError
                url = hf_hub_url(name, file.path, revision=commit)
                files[file.path] = Remote(url, file.path, int(file.size), digest, headers=headers)
    except (HFValidationError, HfHubHTTPError):
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unreachable(
            f"The answer about {name} did not come from Hugging Face.",
            "If this network has a login page, open it in a browser. Check HF_ENDPOINT, if set.",
        ) from None
    return Listing(repository, commit, licence_among(info.tags or ()), _joined(files) | files)


def licence_among(tags: Iterable[str]) -> str:
    return next((x.removeprefix("license:") for x in tags if x.startswith("license:")), "")


def _joined(files: Mapping[str, Remote]) -> dict[str, Remote]:
    """The files of which all pieces are there."""
    joined = {}
    for whole, name in {joined_name(name): name for name in files}.items():
        if whole and {*(names := piece_names(name, files.__contains__))} <= files.keys():
            pieces = tuple(files[each] for each in names)
            size_bytes = sum(piece.size_bytes for piece in pieces)
            joined[whole] = replace(
                pieces[0], name=whole, size_bytes=size_bytes, digest="", pieces=pieces
            )
    return joined
