"""A demographic history as a table of events, to which study files and DIYABC headers both compile.

Times are in generations before the present. Sizes are numbers of individuals of both sexes. Populations are indices
into ``History.populations``.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from sewall.core import stored_as
from sewall.data.expression import Expression


@dataclass(frozen=True)
class Sampling:
    """The sample with index ``sample`` was taken from ``population`` at ``time``."""

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    sample: int = field(metadata=stored_as("sample"))


@dataclass(frozen=True)
class SizeChange:
    """Earlier than ``time``, ``population`` had ``size`` individuals."""

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    size: Expression = field(metadata=stored_as("size"))


@dataclass(frozen=True)
class Growth:
    """Growth of ``population`` from ``start_size`` at ``start_time`` to ``end_size`` at ``time``.

    It is exponential unless ``is_linear``.
    """

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    start_time: Expression = field(metadata=stored_as("since"))
    start_size: Expression = field(metadata=stored_as("start_size"))
    end_size: Expression = field(metadata=stored_as("end_size"))
    is_linear: bool = field(default=False, metadata=stored_as("linear"))


@dataclass(frozen=True)
class Founding:
    """``population`` was founded at ``time``, with ancestry ``proportions`` from ``sources``."""

    type_key: ClassVar[str] = "founding"

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    sources: tuple[int, ...] = field(metadata=stored_as("sources"))
    proportions: tuple[Expression, ...] = field(metadata=stored_as("proportions"))


@dataclass(frozen=True)
class Pulse:
    """At ``time``, migrants from ``sources`` replaced these ``proportions`` of ``population``."""

    type_key: ClassVar[str] = "pulse"

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    sources: tuple[int, ...] = field(metadata=stored_as("sources"))
    proportions: tuple[Expression, ...] = field(metadata=stored_as("proportions"))


@dataclass(frozen=True)
class Migration:
    """From ``start_time`` to ``time``, the fraction ``rate`` of ``population`` came from ``source`` each generation."""

    time: Expression = field(metadata=stored_as("time"))
    population: int = field(metadata=stored_as("population"))
    source: int = field(metadata=stored_as("source"))
    rate: Expression = field(metadata=stored_as("rate"))
    start_time: Expression | None = field(metadata=stored_as("since"))  # None if unbounded in the past


Event = Sampling | SizeChange | Growth | Founding | Pulse | Migration


@dataclass(frozen=True, kw_only=True)
class History:
    """Populations and the events that relate them.

    Attributes
    ----------
    populations
        Population names.
    sizes
        Most recent size of each population.
    events
        Events in any order of time. At equal times, samplings come first and the others keep this order.
    time_orderings
        Pairs of times (younger, older) that parameter values must keep in order. The two may be equal.
    """

    populations: tuple[str, ...] = field(metadata=stored_as("populations"))
    sizes: tuple[Expression, ...] = field(metadata=stored_as("sizes"))
    events: tuple[Event, ...] = field(metadata=stored_as("events"))
    time_orderings: tuple[tuple[Expression, Expression], ...] = field(default=(), metadata=stored_as("orderings"))

    def get_events[EventType: Event](self, event_type: type[EventType]) -> list[EventType]:
        """Return the events of one type."""
        return [event for event in self.events if isinstance(event, event_type)]

    def convert_to_generations(self, generation_time: float) -> History:
        """Return a copy with all times divided by ``generation_time``, the length of a generation in their unit."""

        def convert_time(time: Expression) -> Expression:
            if not time.names:
                return Expression.from_number(float(time.evaluate({}, 1)[0]) / generation_time, time.location)
            text = f"{time if isinstance(time.term, str) else f'({time})'} / {generation_time:g}"
            return Expression(("/", time.term, generation_time), text, time.location)

        def convert_event(event: Event) -> Event:
            if isinstance(event, Growth | Migration) and event.start_time:
                event = replace(event, start_time=convert_time(event.start_time))
            return replace(event, time=convert_time(event.time))

        orderings = tuple((convert_time(younger), convert_time(older)) for younger, older in self.time_orderings)
        return replace(self, events=tuple(map(convert_event, self.events)), time_orderings=orderings)

    @property
    def event_times(self) -> list[Expression]:
        """Times of all events, followed by the start times of growth and migration."""
        start_times = [
            event.start_time for event in self.events if isinstance(event, Growth | Migration) and event.start_time
        ]
        return [event.time for event in self.events] + start_times

    @property
    def times(self) -> list[Expression]:
        """``event_times``, followed by the times in ``time_orderings``."""
        return self.event_times + [time for pair in self.time_orderings for time in pair]

    @property
    def all_sizes(self) -> list[Expression]:
        """Recent sizes, changed sizes and the start sizes of growth."""
        changed_sizes = [change.size for change in self.get_events(SizeChange)]
        return [*self.sizes, *changed_sizes, *(growth.start_size for growth in self.get_events(Growth))]

    @property
    def expressions(self) -> list[Expression]:
        """All sizes, times, proportions and migration rates."""
        admixtures = [event for event in self.events if isinstance(event, Founding | Pulse)]
        proportions = [proportion for event in admixtures for proportion in event.proportions]
        rates = [migration.rate for migration in self.get_events(Migration)]
        return [*self.all_sizes, *self.times, *proportions, *rates]
