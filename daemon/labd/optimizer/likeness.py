"""How alike the choices of one parameter are, by their structures and their numeric properties."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from labd.optimizer.space import Array

IDENTITY = 0.3  # the share of a choice that is its own, however alike the others look
RADIUS = 2  # bonds round each atom, of a Morgan fingerprint
REACH = 0.5  # of a property's range, over which likeness falls away


def likeness(smiles: Sequence[str | None], properties: Sequence[Mapping[str, float]]) -> Array | None:
    """A correlation matrix, or None if nothing is known. Give `smiles` only if RDKit is installed.

    Structures count as much as all properties together. A choice that lacks one is like no other in that respect.
    """
    parts = [_by_structure(tuple(smiles))] if sum(map(bool, smiles)) > 1 else []
    columns = (np.array([each.get(name, np.nan) for each in properties]) for name in sorted(set().union(*properties)))
    if by_property := [_by_property(each) for each in columns if np.nanmax(each) > np.nanmin(each)]:
        parts.append(np.mean(by_property, axis=0))
    if not parts:
        return None
    found = (1 - IDENTITY) * np.nan_to_num(np.mean(parts, axis=0))
    np.fill_diagonal(found, 1.0)
    return np.asarray(found)


def _by_property(values: Array) -> Array:
    """Values that span decades are compared by their logarithms."""
    if np.nanmin(values) > 0 and np.nanmax(values) > 100 * np.nanmin(values):
        values = np.log(values)
    scaled = values / (np.nanmax(values) - np.nanmin(values))
    return np.nan_to_num(np.exp(-np.abs(scaled[:, None] - scaled) / REACH))


@lru_cache(maxsize=64)
def _by_structure(smiles: tuple[str | None, ...]) -> Array:
    """The Tanimoto similarity of Morgan count fingerprints."""
    from rdkit import Chem, DataStructs
    from rdkit.Chem import rdFingerprintGenerator

    generator = rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS)
    known = [index for index, each in enumerate(smiles) if each]
    prints = [generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles[index])) for index in known]
    found = np.zeros((len(smiles), len(smiles)))
    found[np.ix_(known, known)] = [DataStructs.BulkTanimotoSimilarity(each, prints) for each in prints]
    return found
