"""Finding defenses and attacks, and choosing among them.

A *plug-in* is a defense or an attack in a file of the user's own. A *SPEC* is the text that picks one and sets its
parameters, such as `dropout(p=0.3)`. `registry.py` is the place to start: it turns a SPEC into a `Choice`.
"""
