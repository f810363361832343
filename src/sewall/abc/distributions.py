"""The prior distribution of a single parameter."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from scipy import special

from sewall.core import Floats, InputError, stored_as, suggest_name

DistributionName = Literal["uniform", "log_uniform", "normal", "log_normal", "gamma"]

_ARGUMENT_NAMES: dict[DistributionName, tuple[str, ...]] = {
    "uniform": ("min", "max"),
    "log_uniform": ("min", "max"),
    "normal": ("mean", "sd", "min", "max"),
    "log_normal": ("median", "factor", "min", "max"),
    "gamma": ("mean", "shape", "min", "max"),
}
_DISTRIBUTION_BY_KEY = {name.replace("_", ""): name for name in _ARGUMENT_NAMES}


@dataclass(frozen=True)
class Prior:
    """A univariate distribution truncated to ``[lower, upper]``; a constant if ``lower == upper``.

    Attributes
    ----------
    distribution
        Name of the distribution family.
    lower, upper
        Truncation bounds, in the parameter's unit.
    location
        Mean before truncation; for ``log_normal``, the median. Unused by the uniform families.
    dispersion
        Standard deviation (``normal``), geometric standard deviation (``log_normal``) or shape (``gamma``).
    is_integer
        Whether draws are rounded to integers.
    source_location
        Where the prior was defined, for error messages.

    >>> str(Prior.parse("gamma(mean=3, shape=2, max=10)"))
    'gamma(3, 2, 0, 10)'
    """

    distribution: DistributionName = field(metadata=stored_as("law"))
    lower: float = field(metadata=stored_as("low"))
    upper: float = field(metadata=stored_as("high"))
    location: float = field(default=0.0, metadata=stored_as("centre"))
    dispersion: float = field(default=0.0, metadata=stored_as("spread"))
    is_integer: bool = field(default=False, metadata=stored_as("whole"))
    source_location: str = field(default="Prior", compare=False)

    def __post_init__(self) -> None:
        if violation := self._find_violation():
            raise InputError(f"{self.source_location}: in the prior {self}, {violation}. Correct its numbers.")

    def _find_violation(self) -> str | None:
        """Describe the first invalid argument, or return None if all are valid."""
        if not self.lower <= self.upper:
            return "the minimum is above the maximum"
        if self.distribution in ("uniform", "log_uniform") or self.is_constant:
            if not math.isfinite(self.upper - self.lower):
                return "the bounds must be finite"
            return "the minimum must be above 0" if self.distribution == "log_uniform" and self.lower <= 0 else None
        location_name, dispersion_name = _ARGUMENT_NAMES[self.distribution][:2]
        min_dispersion = 1 if self.distribution == "log_normal" else 0
        if not min_dispersion < self.dispersion < math.inf:
            return f"the {dispersion_name} must be above {min_dispersion}"
        is_positive = self.location > 0 and self.lower >= 0
        if not math.isfinite(self.location) or not (self.distribution == "normal" or is_positive):
            return f"the {location_name} must be above 0, and the minimum at least 0"
        return None

    @classmethod
    def from_constant(cls, value: float, source_location: str = "Prior") -> Self:
        """Return a point mass at ``value``."""
        return cls("uniform", value, value, source_location=source_location)

    @classmethod
    def parse(cls, text: str, source_location: str = "Prior") -> Self:
        """Parse a number, or a distribution with positional or named arguments, such as ``uniform(10, max=100)``."""
        if not (call := re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", text, re.DOTALL)):
            value = _parse_number(text, source_location, "a number, or a distribution such as uniform(10, 100)")
            return cls.from_constant(value, source_location)
        name, argument_text = call.groups()
        if (distribution := _DISTRIBUTION_BY_KEY.get(re.sub("[-_]", "", name.lower()))) is None:
            hint = suggest_name(name, _ARGUMENT_NAMES)
            raise InputError(f"{source_location}: '{name}' is not a prior distribution. {hint}")
        argument_names = _ARGUMENT_NAMES[distribution]
        arguments = [argument.rpartition("=") for argument in argument_text.split(",")]
        expected = "a number such as 5000 or 1e-4, without thousands separators"
        values = {
            keyword.strip() or positional_name: _parse_number(value_text, source_location, expected)
            for positional_name, (keyword, _, value_text) in zip(argument_names, arguments, strict=False)
        }
        has_thousands_separator = re.search(r"\d,\d{3}\b", argument_text) and ", " in argument_text
        matches_signature = set(argument_names[:2]) <= values.keys() <= set(argument_names)
        if has_thousands_separator or len(values) != len(arguments) or not matches_signature:
            raise InputError(
                f"{source_location}: cannot read '{text}'. Write {distribution}({', '.join(argument_names)}), with "
                "decimal points and no thousands separator."
            )
        lower, upper = values.get("min", -math.inf if distribution == "normal" else 0.0), values.get("max", math.inf)
        location, dispersion = (values[key] for key in argument_names[:2]) if len(argument_names) > 2 else (0.0, 0.0)
        return cls(distribution, lower, upper, location, dispersion, source_location=source_location)

    @property
    def is_constant(self) -> bool:
        return self.lower == self.upper

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        """Return ``size`` independent draws."""
        match self.distribution:
            case _ if self.is_constant:
                values: Floats = np.full(size, float(self.lower))
            case "uniform":
                values = rng.uniform(self.lower, self.upper, size)
            case "log_uniform":
                values = np.exp(rng.uniform(math.log(self.lower), math.log(self.upper), size))
            case "normal":
                values = _sample_truncated_normal(rng, self.location, self.dispersion, self.lower, self.upper, size)
            case "log_normal":
                log_arguments = (
                    math.log(value) if value > 0 else -math.inf
                    for value in (self.location, self.dispersion, self.lower, self.upper)
                )
                log_median, log_factor, log_lower, log_upper = log_arguments
                values = np.exp(_sample_truncated_normal(rng, log_median, log_factor, log_lower, log_upper, size))
            case "gamma":
                values = sample_truncated_gamma(
                    rng, np.full(size, self.location), self.dispersion, self.lower, self.upper
                )
        return np.rint(values) if self.is_integer else values

    def compute_log_density(self, values: Floats) -> Floats:
        """Return the log density at ``values`` within the bounds of a non-constant prior, before any rounding."""
        match self.distribution:
            case "uniform":
                return np.full(values.shape, -math.log(self.upper - self.lower))
            case "log_uniform":
                return np.asarray(-np.log(values * math.log(self.upper / self.lower)))
            case "normal":
                return _compute_normal_log_density(values, self.location, self.dispersion, self.lower, self.upper)
            case "log_normal":
                with np.errstate(divide="ignore"):
                    log_arguments = np.log([self.location, self.dispersion, self.lower, self.upper])
                return np.asarray(_compute_normal_log_density(np.log(values), *log_arguments) - np.log(values))
            case "gamma":
                shape, rate = self.dispersion, self.dispersion / self.location
                mass = special.gammaincc(shape, rate * self.lower) - special.gammaincc(shape, rate * self.upper)
                log_constant = math.log(rate) - math.lgamma(shape) - math.log(max(mass, 1e-300))
                return np.asarray(special.xlogy(shape - 1, rate * values) - rate * values + log_constant)

    def __str__(self) -> str:
        if self.is_constant:
            return f"{self.lower:.10g}"
        arguments = (self.location, self.dispersion, self.lower, self.upper)[-len(_ARGUMENT_NAMES[self.distribution]) :]
        return f"{self.distribution}({', '.join(f'{argument:.10g}' for argument in arguments)})"


def _parse_number(text: str, source_location: str, expected: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{source_location}: found '{text.strip()}'. Write {expected}.") from None


def _sample_truncated_normal(
    rng: np.random.Generator, mean: float, sd: float, lower: float, upper: float, size: int
) -> Floats:
    """Sample a truncated normal distribution by inverting its CDF.

    The inversion works in log space and from the nearer tail, so bounds far from ``mean`` cause no underflow.
    """
    sign = -1 if lower > mean else 1
    log_cdf_far, log_cdf_near = special.log_ndtr(sorted([sign * (lower - mean) / sd, sign * (upper - mean) / sd]))
    z_scores = special.ndtri_exp(log_cdf_near + np.log1p(rng.random(size) * math.expm1(log_cdf_far - log_cdf_near)))
    return np.asarray(np.clip(mean + sign * sd * z_scores, lower, upper))


def _compute_normal_log_density(values: Floats, mean: float, sd: float, lower: float, upper: float) -> Floats:
    """Return the log density of a normal distribution truncated to ``[lower, upper]``."""
    sign = -1 if lower > mean else 1
    log_cdf_far, log_cdf_near = special.log_ndtr(sorted([sign * (lower - mean) / sd, sign * (upper - mean) / sd]))
    log_mass = log_cdf_near + math.log(-math.expm1(log_cdf_far - log_cdf_near))
    return np.asarray(-0.5 * ((values - mean) / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi)) - log_mass)


def sample_truncated_gamma(rng: np.random.Generator, mean: Floats, shape: float, lower: float, upper: float) -> Floats:
    """Sample a gamma distribution truncated to ``[lower, upper]``, once for each element of ``mean``.

    ``mean`` is the mean before truncation. Draws outside the bounds are replaced by inverse-CDF sampling.
    """
    scale = mean / shape
    values = rng.standard_gamma(shape, mean.shape) * scale
    is_outside = ((values < lower) | (values > upper)) & (scale > 0)
    if len(scale := scale[is_outside]):
        survival_lower = special.gammaincc(shape, lower / scale)
        survival_upper = special.gammaincc(shape, upper / scale)
        resampled = scale * special.gammainccinv(
            shape, survival_upper + rng.random(len(scale)) * (survival_lower - survival_upper)
        )
        # If the probability between the bounds underflows, the limit is the bound nearest to the mean.
        values[is_outside] = np.clip(np.where(survival_lower > survival_upper, resampled, scale * shape), lower, upper)
    return values
