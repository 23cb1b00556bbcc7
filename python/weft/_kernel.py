"""Kernels: calling, checking, timing and tuning them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from . import _core, _native
from ._binding import Options, Parameter
from ._bound import bind
from ._exit import report_at_exit
from ._native import Handle, call, lib, sized, text
from ._stoppable import run_stoppably

if TYPE_CHECKING:
    from ._program import Program


@dataclass(frozen=True)
class Plan:
    """How a call would run. `origin` says where the schedule is from: "default", "given" or "tuned"."""

    source: str
    schedule: str
    explanation: str
    origin: str
    launches: int
    flops: int
    traffic_bytes: int
    workspace_bytes: int


@dataclass(frozen=True)
class Verdict:
    """A check that passed.

    Of the elements, `compared` were compared with the interpreter, and `agreed` more with a second schedule. `worst` is
    the largest error, as a share of its element's tolerance.
    """

    elements: int
    compared: int
    worst: float
    agreed: int


@dataclass(frozen=True)
class Timing:
    median_us: float
    min_us: float
    max_us: float
    samples: int


@dataclass(frozen=True)
class Tuned:
    """A search's winner. Unless it is `verified`, it only agrees with the default schedule, and `doubt` says why."""

    schedule: str
    default_us: float
    best_us: float
    tried: int
    verified: bool
    doubt: str


class Kernel(_core.Kernel):
    """A kernel, which is compiled for the types, sizes and strides that it is called with.

    A call returns its output, or a tuple of them. With PyTorch or CuPy on a GPU, it only enqueues.

    Every method that takes arguments takes them as a call does: the inputs in order or by name, and by name any
    outputs that are to be written in place of new ones. Threads may share a kernel.
    """

    def __init__(self, program: Program, name: str, parameters: tuple[Parameter, ...], options: Options) -> None:
        super().__init__(*((p.name, len(p.dims), p.is_input, p.output_position) for p in parameters))
        self.name, self.parameters, self.options = name, parameters, options
        self.inputs = tuple(parameter for parameter in parameters if parameter.is_input)
        self.outputs = tuple(sorted((p for p in parameters if p.is_output), key=lambda p: p.output_position))
        self._program = program
        self._families: dict[str, Handle] = {}
        self._gpus: set[Handle] = set()  # The contexts in which calls are only enqueued.

    def __repr__(self) -> str:
        return f"kernel {self.name}({', '.join(map(str, self.inputs))}) -> ({', '.join(map(str, self.outputs))})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the program's text and the options. Compiled code and tuned schedules come from the cache."""
        return operator.methodcaller("kernel", self.name, **asdict(self.options)), (self._program,)

    def _family(self, device: str, is_asynchronous: bool) -> Handle:
        context = self.options.context(device)
        if is_asynchronous:
            self._gpus.add(context)
            report_at_exit(context)
        if known := self._families.get(device):
            return known
        arguments = context, self._program._handle, text(self.name), self.options.native()
        return self._families.setdefault(
            device, Handle(lib.weft_family_create, lib.weft_family_destroy_later, *arguments)
        )

    @property
    def text(self) -> str:
        """The program that it is in."""
        return self._program._text()

    def grad(self, wrt: str | Iterable[str] | None = None) -> Kernel:
        """The kernel that `weft grad` prints, with this one's options. `wrt` names inputs, as --wrt does."""
        from ._gradient import derive

        return derive(self, wrt, None)[1]

    def bind(self, /, *ordered: Any, **named: Any) -> Callable[[], Any]:
        """A call that is checked once and then costs little: it keeps its arrays, its outputs and its stream."""
        return bind(self, ordered, named)

    def synchronize(self) -> None:
        """Waits for the GPUs on which calls were only enqueued, and raises BoundsError if a subscript was outside."""
        for context in list(self._gpus):
            call(lib.weft_context_synchronize, context, 0)
        for family in list(self._families.values()):  # For a thread that waits for the calls of others.
            call(lib.weft_family_synchronize, family, None)

    def explain(self, /, *ordered: Any, **named: Any) -> Plan:
        """The plan for a call, which is not made."""
        site, found = _core.Site(self, ordered, named, 0), sized(_native.Description)
        call(lib.weft_kernel_describe, site.kernel, site.call, found)
        return Plan(
            found.source.decode(),
            found.schedule.decode(),
            found.explanation.decode(),
            _native.SCHEDULE_ORIGINS[found.origin],
            found.launches,
            found.flops,
            found.traffic_bytes,
            found.workspace_bytes,
        )

    def check(self, /, *ordered: Any, **named: Any) -> Verdict:
        """Runs once, and compares every element with the interpreter in higher precision, or with a second schedule.

        Raises CheckError if one is wrong, and its subclass NotVerifiedError if the result cannot be shown to be right.
        Ctrl-C ends the check within a second, but a launch that has begun goes on to its end in the background.
        """
        site, found = _core.Site(self, ordered, named, 0), sized(_native.Verdict)
        site.prepare()

        def verify(stop: Callable[..., bool]) -> None:
            call(lib.weft_kernel_verify_until, site.kernel, site.call, _native.StopCallback(stop), None, found)

        run_stoppably(verify, patience=0.5)
        return Verdict(found.elements, found.compared, found.worst, found.agreed)

    def time(self, /, *ordered: Any, seconds: float = 0.2, **named: Any) -> Timing:
        """Runs many times. What the kernel updates in place is updated as often."""
        site, found = _core.Site(self, ordered, named, 0), sized(_native.Measurement)
        site.prepare()
        call(lib.weft_kernel_time, site.kernel, site.call, seconds, 0, found)
        return Timing(found.median_us, found.min_us, found.max_us, found.samples)

    def tune(self, /, *ordered: Any, budget: float = 30, **named: Any) -> Tuned:
        """Searches, on copies, for the fastest schedule for such a call. Later calls and processes use it.

        Ctrl-C ends the search, which keeps its best so far, and then raises KeyboardInterrupt as usual.
        """
        site, found = _core.Site(self, ordered, named, _core.FIXED_SIZES), sized(_native.Tuned)

        def search(stop: Callable[..., bool]) -> None:
            tuning = sized(_native.Tuning, budget_seconds=budget, callback=_native.ProgressCallback(stop))
            call(lib.weft_kernel_tune, site.kernel, site.call, tuning, found)

        run_stoppably(search)
        verified, doubt = bool(found.was_verified), found.doubt.decode(errors="replace")
        return Tuned(found.schedule.decode(), found.default_us, found.best_us, found.tried, verified, doubt)
