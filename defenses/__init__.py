"""The built-in defenses, one in each file.

They use only the public API of `bench`, so any of them can be copied as the start of a defense of your own. A file that
you add to this folder is found as a plug-in. docs/writing-a-defense.md explains the methods that they override.

A *member* is a graph that a model was given to learn from. A defense tries to hide which graphs those were.
"""
