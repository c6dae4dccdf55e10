"""The plain twin of `is_form_of_any`, which works out the components of every molecule."""

from bench.data.molecule_forms import components_of


def is_form_of_any(smiles, other_smiles):
    others = [components for components in components_of(other_smiles) if components is not None]
    matches = []
    for components in components_of(smiles):
        matches.append(any(components.largest in other.keys or other.largest in components.keys for other in others))
    return matches
