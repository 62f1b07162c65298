"""From what a user has typed to a file that is here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from launcher import storage
from launcher.downloads.checkpoints import fetch_converted
from launcher.downloads.errors import Unreachable
from launcher.downloads.failures import explained
from launcher.downloads.fetching import fetch_from_hub, fetch_link
from launcher.downloads.hub import Listing, list_repository
from launcher.downloads.links import model_behind
from launcher.downloads.places import downloaded_copy, note_choice
from launcher.downloads.references import Link, Reference, Repository, parse_reference
from launcher.downloads.remote import Remote
from launcher.downloads.speech_models import fetch_speech_model
from launcher.library.catalogue import Choice
from launcher.library.offer_view import offer_lines
from launcher.library.offers import (
    Offer,
    estimate_offers,
    offers_json,
    recommend,
    weigh_offers,
    why_none,
)
from launcher.models.layout import ModelLayout
from launcher.models.sparse import sparse_folder
from launcher.planning.request import ResidentRequest
from launcher.probing.sizer import Sizer
from launcher.progress import Progress
from launcher.settings.options.companions import PROJECTOR
from runtime.errors import UsageError
from runtime.long_paths import openable

_MODEL = "model"


@dataclass(frozen=True)
class Pulled:
    path: Path
    projector: Path | None = None
    # The offers, where there was a choice.
    report: Mapping[str, Any] = field(default_factory=dict)


class Puller:
    def __init__(
        self,
        folder: Path | None,
        request_for: Callable[[ModelLayout], ResidentRequest],
        sizer: Sizer,
        progress: Progress,
    ) -> None:
        """`request_for` says how a model on offer would be run."""
        self._folder, self._request_for = folder, request_for
        self._sizer, self._progress = sizer, progress

    def offers(
        self, reference: Reference, scratch: Path, with_projector: bool = False
    ) -> tuple[list[Offer], dict[str, Any]]:
        """With their report. Their header-only files are in `scratch`."""
        if isinstance(reference, Repository):
            listing = self._listing(reference)
            return self._weighed(reference, listing.models(), scratch, listing, with_projector)
        with explained(reference):
            parts = model_behind(reference)
        return self._weighed(reference, {parts[0].name: parts}, scratch, None, False)

    def pull(self, reference: Reference, with_projector: bool = False) -> Pulled:
        copy = downloaded_copy(reference, self._folder, _MODEL)
        try:
            if isinstance(reference, Repository):
                return self._pull_from(self._listing(reference), with_projector)
            # In a chosen folder, a file of that name may be another link's.
            is_certain = copy and openable(copy.parent) != self._folder
            return Pulled(copy if copy and is_certain else self._fetch_link(reference))
        except Unreachable as failure:
            if not copy:
                raise
            self._progress.notices([f"{failure.cause} The copy that is here is used."])
            return Pulled(copy)

    def best_offer(self, repository: Repository, scratch: Path) -> Offer:
        """From one file's header, where `offers` reads that of each. Raises if none can load."""
        listing = self._listing(repository)
        offered = [Offer(x, y, listing.projector_for(y[0])) for x, y in listing.models().items()]
        offers = estimate_offers(
            repository, offered, self._request_for, self._sizer, scratch, self._progress
        )
        if not any(offer.plan for offer in offers):
            raise why_none(repository, offers)
        return best[0] if (best := recommend(offers)) else offers[0]

    def pull_companion(self, reference: Reference, role: str) -> Path:
        """It is small beside its model, so nothing is planned."""
        if isinstance(reference, Link):
            return self._fetch_link(reference)
        if path := fetch_speech_model(reference, role, self._folder, self._progress):
            return path
        listing = self._listing(reference)
        files = listing.models(projectors=role == PROJECTOR.key)
        preferred = ("F16", "Q8_0") if role == PROJECTOR.key else ("Q8_0", "F16")
        labels = [*files] if len(files) == 1 else [x for x in preferred if x in files]
        if not labels:
            raise UsageError(
                f"{reference} has several files that {role} could mean.",
                f"Add a colon and one of: {', '.join(files)}.",
            )
        return self._fetch(listing, files[labels[0]], role)

    def pull_choice(self, choice: Choice, with_projector: bool) -> Pulled:
        if choice.is_checkpoint:
            name = f"{choice.reference.partition('/')[2]}-Q8_0.gguf"
            path = openable((self._folder or storage.models_folder()) / name)
            return Pulled(fetch_converted(choice.reference, path, self._progress))
        reference = parse_reference(f"https://hf.co/{choice.reference}")
        assert reference
        return self.pull(reference, with_projector)

    def _pull_from(self, listing: Listing, with_projector: bool) -> Pulled:
        repository, models, report = listing.repository, listing.models(), dict[str, Any]()
        parts: Sequence[Remote] = next(iter(models.values()))
        if not (repository.label or repository.file):
            with sparse_folder() as scratch:
                offers, report = self._weighed(repository, models, scratch, listing, with_projector)
            for line in offer_lines(report):
                self._progress.say(line)
            if not (best := recommend(offers)):
                raise why_none(repository, offers)
            parts = best[0].parts
        if listing.licence:
            self._progress.say(f"Its licence is {listing.licence}.")
        path = self._fetch(listing, parts, _MODEL)
        if with_projector and (projector := listing.projector_for(parts[0])):
            return Pulled(path, self._fetch(listing, [projector], PROJECTOR.key), report)
        return Pulled(path, None, report)

    def _fetch(self, listing: Listing, parts: Sequence[Remote], role: str) -> Path:
        path = fetch_from_hub(listing, parts, self._folder, self._progress)
        note_choice(listing.repository, self._folder, role, path)
        return path

    def _fetch_link(self, link: Link) -> Path:
        return fetch_link(link, self._folder, self._progress)

    def _listing(self, repository: Repository) -> Listing:
        self._progress.stage(f"Looking up {repository.name}")
        with explained(repository):
            return list_repository(repository)

    def _weighed(
        self,
        reference: Reference,
        models: Mapping[str, Sequence[Remote]],
        scratch: Path,
        listing: Listing | None,
        with_projector: bool,
    ) -> tuple[list[Offer], dict[str, Any]]:
        offered = [
            Offer(
                label,
                parts,
                listing.projector_for(parts[0]) if listing and with_projector else None,
            )
            for label, parts in models.items()
        ]
        offers = weigh_offers(
            reference, offered, self._request_for, self._sizer, scratch, self._progress
        )
        report = offers_json(offers)
        for offer, shown in zip(offers, report["offers"], strict=True):
            projector = listing and listing.projector_for(offer.parts[0])
            shown["projector_bytes"] = projector.size_bytes if projector else 0
            shown["reference"] = reference.narrowed_to(offer.label)
        return offers, report | {"licence": listing.licence if listing else ""}
