"""Mixed moments of any order, exact, in O(K·N²·D). docs/moments.md has the derivation."""

from homelearn.moments.energy import cross_moment_energy, moment_energy

__all__ = ["cross_moment_energy", "moment_energy"]
