"""From what a user has typed to a file that is here."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from launcher import storage
from launcher.downloads.checkpoints import fetch_converted
from launcher.downloads.failures import Unreachable, explained
from launcher.downloads.fetching import fetch_from_hub, fetch_link
from launcher.downloads.hub import Listing, list_repository
from launcher.downloads.links import model_behind
from launcher.downloads.places import downloaded_copy
from launcher.downloads.references import Link, Reference, Repository, parse_reference
from launcher.downloads.remote import Remote
from launcher.library.catalogue import Choice
from launcher.library.offer_view import offer_lines
from launcher.library.offers import Offer, offers_json, recommend, weigh_offers, why_none
from launcher.loading.imagined import THIS_MACHINE, Imagined
from launcher.progress import Progress
from launcher.settings.paths import download_folder
from launcher.settings.values import Settings


@dataclass(frozen=True)
class Pulled:
    path: Path
    projector: Path | None = None
    # The offers, where there was a choice.
    report: Mapping[str, Any] = field(default_factory=dict)


class Puller:
    def __init__(
        self, settings: Settings, progress: Progress, imagined: Imagined = THIS_MACHINE
    ) -> None:
        self._settings, self._progress, self._imagined = settings, progress, imagined
        self._folder = download_folder(settings)

    def offers(self, reference: Reference, scratch: Path) -> tuple[list[Offer], dict[str, Any]]:
        """With their report. Their hollow files are in `scratch`."""
        if isinstance(reference, Repository):
            listing = self._listing(reference)
            return self._weighed(reference, listing.models(), scratch, listing)
        with explained(reference):
            parts = model_behind(reference)
        return self._weighed(reference, {parts[0].name: parts}, scratch, None)

    def pull(self, reference: Reference, with_projector: bool = False) -> Pulled:
        copy = downloaded_copy(reference, self._folder)
        if isinstance(reference, Link):
            return Pulled(copy or fetch_link(reference, self._folder, self._progress))
        try:
            listing = self._listing(reference)
        except Unreachable as failure:
            if not copy:
                raise
            self._progress.notices([f"{failure.cause} The copy that is here is used."])
            return Pulled(copy)
        models, report = listing.models(), dict[str, Any]()
        (parts, *_), is_open = models.values(), not (reference.label or reference.file)
        if is_open:
            with tempfile.TemporaryDirectory() as scratch:
                offers, report = self._weighed(reference, models, Path(scratch), listing)
            for line in offer_lines(report):
                self._progress.say(line)
            if not (best := recommend(offers)):
                raise why_none(reference, offers)
            parts = [*best[0].parts]
        if listing.licence:
            self._progress.say(f"Its licence is {listing.licence}.")
        path = fetch_from_hub(listing, parts, self._folder, self._progress)
        if not (with_projector and not reference.file and (projector := listing.projector())):
            return Pulled(path, None, report)
        return Pulled(
            path, fetch_from_hub(listing, [projector], self._folder, self._progress), report
        )

    def pull_choice(self, choice: Choice) -> Pulled:
        if choice.is_checkpoint:
            name = f"{choice.reference.partition('/')[2]}-Q8_0.gguf"
            path = (self._folder or storage.models_folder()) / name
            return Pulled(fetch_converted(choice.reference, path, self._progress))
        reference = parse_reference(f"https://hf.co/{choice.reference}")
        assert reference
        return self.pull(reference)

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
    ) -> tuple[list[Offer], dict[str, Any]]:
        offers = weigh_offers(
            reference, models, self._settings, self._imagined, scratch, self._progress
        )
        projector = listing.projector() if listing and not listing.repository.file else None
        report = offers_json(offers)
        for offer in report["offers"]:
            offer["reference"] = reference.narrowed_to(offer["quantisation"])
        return offers, report | {
            "licence": listing.licence if listing else "",
            "projector_bytes": projector.size_bytes if projector else 0,
        }
