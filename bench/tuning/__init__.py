"""Search for each defense's best settings, and write them to a suite. Start with `tune.py`.

A *method* is a defense, or a stack of defenses, with its parameters left open. A *trial* is one setting of a method,
measured as an ordinary entry but on another seed than the board's. Every method gets an equal number of trials.
"""
