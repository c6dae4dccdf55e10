"""The front page of a folder that holds several boards. It is the leaderboard of the board with the most methods."""

from collections.abc import Mapping
from urllib.parse import quote

from bench.report.findings import winner_on_other_boards
from bench.report.links import INDEX
from bench.report.sections import Section, sections
from bench.report.site import Site
from bench.results.board import Results

NO_JEKYLL = ".nojekyll"
"""With a file of this name beside the front page, GitHub Pages publishes every file as it is."""

_PLACE_FOR_THE_LINK = b"<!-- front page -->"
_LINK = f'<a href="../{INDEX}">← All boards</a>'.encode()


def index(boards: Mapping[str, Results]) -> str:
    """Make the front page.

    Args:
        boards: The boards, by the names of their folders.

    Returns:
        The page's HTML.
    """
    main_name, *other_names = sorted(boards, key=lambda name: (-boards[name].leaderboard.method.nunique(), name))
    site = Site(boards[main_name])
    other_sections: list[Section] = []
    for name in other_names:
        other_sections += sections(boards[name])
    return site.render(
        "index.html.jinja",
        root=f"{quote(main_name)}/",
        main_name=main_name,
        other_boards={name: boards[name] for name in other_names},
        elsewhere=winner_on_other_boards(site.sections, other_sections),
    )


def with_link_to_front_page(page: bytes) -> bytes:
    """Give a board's page its way back to the front page of the folder above. One that has it stays as it is."""
    return page.replace(_PLACE_FOR_THE_LINK, _LINK, 1)
