"""Recognising a plug-in by the hash that an earlier release stored in a trained model's card.

The card is the file `card.json` beside a model's weights. The release at commit adffe07 hashed a plug-in together
with the code of the built-in defenses that it imported. That code has changed since, so `defenses_of_adffe07.json.gz`
keeps what was hashed: for each module its `code`, in the form that `code_of` gives, and the modules that it `imports`.
The file is never written again. That release also hashed any library on `PYTHONPATH` that the plug-in imported.
"""

import gzip
import json
from dataclasses import replace
from pathlib import Path

from bench.hashing import fingerprint
from bench.plugins.libraries import is_in_library_folder
from bench.plugins.source import Source


def hash_in_adffe07(source: Source) -> str:
    """Return the hash that release adffe07 gave to the same plug-in files."""
    if source.files:
        search = replace(source.search, is_library=is_in_library_folder)
        source = Source.read(source.module, Path(source.files[source.module].path), search)
    released = json.loads(gzip.decompress(Path(__file__).with_name("defenses_of_adffe07.json.gz").read_bytes()))
    code = {}
    for module in source.built_in_imports & released.keys():
        for name in (module, *released[module]["imports"]):
            code[name] = released[name]["code"]
    return fingerprint(sorted((code | source.code).items()))
