"""Finding defenses and attacks, and choosing among them.

A *plug-in* is a defense or an attack in a file of the user's own. A *SPEC* is the text that picks one and sets its
parameters, such as `dropout(p=0.3)`. A *record* is the saved result of one defense, the *store* is the cache of trained
models, and a *card* is the file `card.json` beside the weights that `leakboard train` saves.

- `registry` is the place to start: it turns a SPEC, which `spec` parses, into a `Choice`, which `plugin` defines.
- `built_in` lists what comes with Leakboard, and `models` reads the SPEC of a built-in model.
- `source` takes a snapshot of a plug-in's files, `libraries` says which files are the user's, and `loading` runs them.
- `code` and `objects` hash code from files and from objects. `migrations` recognises the hashes of an earlier release.
- `description` reads a defense's title and summary, and `template` is the file that `leakboard new` writes.

Code has several identifiers, because each must change at other times:

| identifier | kept in | changes with |
|---|---|---|
| `Source.hash` | (part of others) | the code of the user's files, but not their comments or layout |
| `Source.built_in_digest` | (part of others) | the code of the built-in defenses that are used |
| `Choice.hash` | records | `Source.hash`, and the `version` of each built-in that is used |
| `Choice.identity` | records | the name, the parameters and `Choice.hash` |
| `Choice.store_key` | the store | `Choice.identity` and `Source.built_in_digest` |
| `Choice.content_hash` | cards | `Source.hash` alone, so that a saved model outlives a new version of a built-in |
"""
