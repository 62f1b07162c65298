"""Which model answers a request. The port stays open while models come and go."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum

from runtime.errors import BadRequest, PannierError
from runtime.host.engine_host import EngineHost
from runtime.roles import TEXT, Role
from runtime.serving.config import (
    PROTECTED_NAME,
    ModelConfig,
    ModelSource,
    ResidentConfig,
    SwapOptions,
    normal_name,
)
from runtime.serving.errors import DanglingAlias, NoModelForRole, NotListed, UnknownModel, Unloaded
from runtime.serving.pool import ResidentPool
from runtime.serving.resident import Lease, Resident
from runtime.serving.routing import Router


class State(Enum):
    LOADING = "loading"
    AWAKE = "ok"
    # The next request loads the model again.
    ASLEEP = "asleep"
    UNLOADED = "unloaded"
    # Its engine does not answer, and is about to be restarted.
    STALLED = "stalled"
    # The last load failed. The next request tries again.
    FAILED = "failed"


@dataclass(frozen=True)
class Grant:
    lease: Lease
    # The one whose options hold for the request.
    config: ModelConfig
    # The model's, as that config gives it. Several configs may share a resident.
    name: str


Check = Callable[[ModelConfig], Awaitable[None]]


class ModelManager:
    """Used from the event loop alone."""

    def __init__(self, initial: ModelConfig, source: ModelSource, options: SwapOptions) -> None:
        # The current one serves requests that name no model.
        self.initial = self.current = self._swapped_in = initial
        self.source = source
        self.options = options
        self.pool = ResidentPool(source, options)
        self._router = Router(source, initial)
        self._is_unloaded = False
        self._first_load: asyncio.Future[list[None]] | None = None
        self._swap: asyncio.Task[PannierError | None] | None = None
        # The keys of the residents that the swap leaves as they are.
        self._unswapped: set[Hashable] = set()
        # Configs that a request has chosen, and has yet to get a lease from.
        self._chosen: Counter[ModelConfig] = Counter()

    def begin(self, hosts: Sequence[EngineHost]) -> None:
        """`hosts` are those of the initial config's residents, and are loading already."""
        self._first_load = asyncio.gather(*map(self.pool.adopt, self.initial.residents, hosts))
        # A server that is stopped while it loads has nobody left who asks how that went.
        self._first_load.add_done_callback(lambda load: load.cancelled() or load.exception())

    @property
    def state(self) -> State:
        """Of what a request that names no model would get."""
        if not (self._first_load and self._first_load.done()) or self._is_swapping_now:
            return State.LOADING
        hosts = [each.host for each in self.pool.loaded if each.host and each.host.ready]
        if self.options.router and any(not host.seems_stalled for host in hosts):
            return State.AWAKE
        if self._is_unloaded or not self.current.residents:
            return State.UNLOADED
        main = self.pool.resident(self.current.residents[-1])
        if any(host.seems_stalled for host in hosts):
            return State.STALLED
        if not main.host:
            return State.FAILED if main.failure else State.ASLEEP
        return State.AWAKE if main.host.ready else State.LOADING

    @property
    def text_model(self) -> Resident | None:
        """The current one, be it loaded or not."""
        return self.default_resident(TEXT)

    @property
    def text_config(self) -> ResidentConfig | None:
        default = self.default_for(TEXT)
        return default.resident(TEXT) if default else None

    @property
    def configs(self) -> list[ModelConfig]:
        """Those whose models a request can get by the names that replies give them."""
        others = self._router.configs if self.options.router else []
        return [*dict.fromkeys([self.current, *others])]

    def default_for(self, role: Role) -> ModelConfig | None:
        configs = (self.current, self.initial) if self.options.router else (self.current,)
        return next((config for config in configs if config.resident(role)), None)

    def default_resident(self, role: Role) -> Resident | None:
        default = self.default_for(role)
        return self.pool.resident(own) if default and (own := default.resident(role)) else None

    def can_serve(self, role: Role) -> bool:
        """Whether its model has loaded. One that is asleep counts, as a request wakes it."""
        resident = self.default_resident(role)
        return bool(resident and resident.info and not (resident.failure or self._is_unloaded))

    def unaliased(self, asked_for: str) -> str:
        if asked_for == PROTECTED_NAME and self.options.strict_names:
            return ""
        return self.options.aliases.get(normal_name(asked_for), asked_for)

    async def settled(self) -> None:
        """For a question about the models, which neither wakes one nor keeps it loaded."""
        assert self._first_load is not None
        await asyncio.shield(self._first_load)
        while self._swap and self._is_swapping_now:
            await asyncio.wait([self._swap])

    async def lease(self, role: Role, asked_for: str = "", check: Check | None = None) -> Grant:
        """`check` may refuse the request before a model is loaded for it, or becomes current."""
        while True:
            with self._unaliasing(asked_for, role) as name:
                config, resident = await self._choose(role, name)
            swap, current, was_unloaded = self._swap, self.current, self._is_unloaded
            self._chosen[config] += 1
            try:
                if check and not (config is current and self.pool.resident(resident).takes_leases):
                    await check(config)
                    was_swapped = self.current is not current and not self.options.router
                    if was_swapped or self._swap is not swap or self._is_unloaded != was_unloaded:
                        continue
                lease = await self.pool.lease(config, resident)
            finally:
                self._chosen -= Counter([config])
            if role is TEXT and self.options.router and not self._swap:
                self.current, self._is_unloaded = config, False
            return Grant(lease, config, resident.name)

    async def resident_for(self, asked_for: str, role: Role = TEXT) -> Resident | None:
        """The one of that name, whatever its role. Otherwise the default one for the role."""
        await self.settled()
        with self._unaliasing(asked_for, None) as name:
            return await self._resident_named(name, role)

    async def _resident_named(self, asked_for: str, role: Role) -> Resident | None:
        for resident in self.pool.loaded:
            if resident.config.name == asked_for:
                return resident
        if asked_for and self.options.router:
            if config := await self._router.named(asked_for, None, self.current):
                named = (x for x in reversed(config.residents) if config.is_called(asked_for, x))
                return self.pool.resident(next(named, config.residents[-1]))
            if not self.initial.resident(TEXT):
                raise UnknownModel(asked_for)
        if asked_for and self.options.strict_names:
            pairs = (
                (config, each) for config in self.configs for each in reversed(config.residents)
            )
            if not (own := next((x for y, x in pairs if y.is_called(asked_for, x)), None)):
                raise UnknownModel(asked_for)
            return self.pool.resident(own)
        return self.default_resident(role)

    async def swap(self, config: ModelConfig | None, waits: bool) -> None:
        """None unloads every model. Unless it `waits`, it returns as soon as it has begun."""
        await self.settled()
        while self._swap:
            await asyncio.wait([self._swap])
        leaving, self._unswapped = self._leaving_for(config), set()
        if config:
            self._unswapped = {x.config.key for x in self.pool.loaded if x not in leaving}
        # A task of its own, so that a client that hangs up cannot leave it half done.
        swap = self._swap = asyncio.create_task(self._change_to(config))
        if waits and (error := await asyncio.shield(swap)):
            raise error

    async def tidy(self) -> Exception | None:
        """Unloads what has expired or keeps dying. Returns why, if nothing is left to serve."""
        for resident in [each for each in self.pool.loaded if each.has_given_up]:
            assert resident.host
            error = resident.host.ended.result()
            is_last = not self.options.router and len(self.pool.loaded) == 1
            if is_last or not isinstance(error, PannierError):
                return error
            async with self.pool.turn:
                if resident.has_given_up:
                    self.pool.report_failure(resident.config.title, error)
                    resident.mark_failed(error)
                    await self.pool.unload([resident], "failed")
        await self.pool.unload_expired()
        if not self.pool.turn.locked() and not self._swap:
            self._router.close(self._is_unused)
            configs = (self.current, *self._chosen, *self._router.configs)
            self.pool.forget_unused({x.key for config in configs for x in config.residents})
        return None

    @property
    def _is_swapping_now(self) -> bool:
        """While a swap lets replies end, the old model is still the truth."""
        leaving = (x for x in self.pool.loaded if x.config.key not in self._unswapped)
        return bool(self._swap) and not any(each.leases for each in leaving)

    @contextmanager
    def _unaliasing(self, asked_for: str, role: Role | None) -> Iterator[str]:
        name = self.unaliased(asked_for)
        try:
            yield name
        except (UnknownModel, NotListed):
            if name == asked_for:
                raise
            if any(x.is_called(name, each) for x in self.configs for each in x.residents):
                # The alias is sound, and its model has another role.
                raise UnknownModel(asked_for, role) from None
            raise DanglingAlias(asked_for, name, role) from None

    def _is_unused(self, config: ModelConfig) -> bool:
        # What an admin has swapped in may have a base config, which reading it again would lose.
        is_wanted = (config is self.current is self._swapped_in) or config in self._chosen
        return not (is_wanted or any(map(self.pool.is_in_use, config.residents[-1:])))

    async def _choose(self, role: Role, asked_for: str) -> tuple[ModelConfig, ResidentConfig]:
        assert self._first_load is not None
        await asyncio.shield(self._first_load)
        while True:
            swap, named = self._swap, None
            if self.options.router:
                named = await self._routed(role, asked_for)
            config = named or self.default_for(role)
            resident = config.resident(role) if config else None
            if self._swap and not (resident and resident.key in self._unswapped):
                await asyncio.wait([self._swap])
            elif self._swap is swap:
                break
        if not named:
            self._require_default(role, asked_for, config)
        assert config and resident
        is_guess = asked_for and not (named or config.is_called(asked_for, resident))
        if is_guess and self.options.strict_names:
            raise UnknownModel(asked_for, role)
        return config, resident

    async def _routed(self, role: Role, asked_for: str) -> ModelConfig | None:
        self._router.close(self._is_unused)
        current = self.current
        if asked_for and (named := await self._router.named(asked_for, role, current)):
            return named
        if role is not TEXT or current in self._router.configs:
            return None
        # It has been unloaded, so its file is read again.
        self._require_default(role, asked_for, current)
        if asked_for and self.options.strict_names:
            text = current.resident(TEXT)
            if not (text and current.is_called(asked_for, text)):
                raise UnknownModel(asked_for, role)
        try:
            return await self._router.named(current.name, role, current)
        except NotListed:
            # The request did not name that file. Its load will say what is gone.
            return None

    def _require_default(self, role: Role, asked_for: str, default: ModelConfig | None) -> None:
        """Clients send names such as gpt-4 whatever is served. Those mean the default."""
        if not self.options.router:
            if self._is_unloaded:
                raise Unloaded
            if not default:
                raise NoModelForRole(role)
        elif asked_for and not self.initial.resident(TEXT) and (role is TEXT or not default):
            # It was started with none, and so has none that a wrong name could mean.
            raise UnknownModel(asked_for, role)
        elif not default and not self.initial.resident(TEXT):
            raise BadRequest(
                "model", f"must name the {role.title} to use.", "/v1/models lists them."
            )
        elif not default:
            raise NoModelForRole(role)

    def _leaving_for(self, config: ModelConfig | None) -> list[Resident]:
        if not config:
            own = [self.pool.resident(each) for each in self.current.residents]
            return [*dict.fromkeys([*self.pool.loaded, *own])]
        replaced = [self.current, *(x for x in self._router.configs if x.source == config.source)]
        old = {x.key: x for each in replaced for x in each.residents}
        # For a role that the config lacks, a router goes on using its first model.
        firsts = [x for x in self.initial.residents if not config.resident(x.role)]
        shared = {each.key for each in (*config.residents, *firsts) if each.role is not TEXT}
        return [self.pool.resident(each) for key, each in old.items() if key not in shared]

    async def _change_to(self, config: ModelConfig | None) -> PannierError | None:
        try:
            async with self.pool.turn:
                leaving = self._leaving_for(config)
                was_awake = any(each.is_loaded for each in leaving)
                await self.pool.drain(leaving)
                await self.pool.unload(leaving, "swapped" if config else "asked")
                if not config:
                    self._is_unloaded = True
                    return None
                if error := await self._load_whole(config):
                    await self._undo(config, was_awake)
                    return error
                self.current, self._swapped_in, self._is_unloaded = config, config, False
                self._router.keep_open(config)
                return None
        finally:
            self._swap = None

    async def _undo(self, failed: ModelConfig, was_awake: bool) -> None:
        kept = self._unswapped | {each.key for each in self.current.residents}
        added = [self.pool.resident(each) for each in failed.residents if each.key not in kept]
        await self.pool.unload(added, "failed")
        if was_awake:
            await self._load_whole(self.current)

    async def _load_whole(self, config: ModelConfig) -> PannierError | None:
        if not config.residents:
            return None
        last = config.residents[-1]
        # An encoder that was there before the swap is no reason to refuse it.
        earlier = {x.key for x in (*self.initial.residents, *self.current.residents)}
        brought = {each.key for each in config.residents} - earlier
        try:
            await self.pool.load(config, self.pool.resident(last), also_needed=brought)
        except PannierError as error:
            self.pool.report_failure(config.name or last.title, error)
            return error
        return None
