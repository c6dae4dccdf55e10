"""A folder that Leakboard shares with its user. Every file of a board or an assessment is written through it.

A *record* is the stored result of one entry, under `records/`. It is *superseded* by a new record that holds all that
it holds. A *view* is any other file, such as a table or the page, which can be made again. A *structure* is a
molecule's SMILES, which may be secret.

The folder keeps two promises, whatever its callers ask for:

- Nothing is lost. A file is overwritten or removed only if it is a view that is still as Leakboard left it, or a
  record that is superseded. Any other file is first copied to a numbered folder under `replaced/`.
- A folder that is written as `shareable` holds no structure from an earlier command.
"""

import gzip
import hashlib
import itertools
import json
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from bench.files import locked, remove_temporaries, staged, temporary_name, write_together
from bench.report.links import PAGE, REPORT_FOLDERS, WORKLOADS
from bench.report.structures import GRAPHS, Finding, find_structures
from bench.results.record import RECORD_SUFFIX, RECORDS, SCORES_SUFFIX, Record, scores_name
from bench.results.tables import FILES
from bench.sheets import listed

MANIFEST = ".written.json"
"""The file that holds the digest of each file that Leakboard wrote."""
REPLACED = "replaced"
PRIVATE_SUFFIX = "-private"
"""Files that hold structures and cannot simply lose them are moved beside the folder, to its name with this added."""
_MANIFEST_FORMAT = 1


class _Replacement(NamedTuple):
    """What one call of `Folder.write` does to the files that are there. Each field lists names of files.

    Attributes:
        changed: The files to write, because they are new or get other content.
        removed: The files to remove.
        retired_records: The files in `records/` that are overwritten or removed without being superseded.
        unique_records: The files in `records/` whose content would be lost, and so are copied to `replaced/`.
        edited_views: The views that the user may have changed, and so are copied too.
        earlier_board: The files that the caller wants copied in any case.
    """

    changed: list[str]
    removed: list[str]
    retired_records: list[str]
    unique_records: list[str]
    edited_views: list[str]
    earlier_board: list[str]

    def notes(self, copies: Path | None) -> list[str]:
        """Return the sentences that tell the user which files were copied to the folder `copies`, and why."""
        if self.earlier_board:
            return [f"The earlier board is kept in {copies}."]
        notes = []
        if self.unique_records:
            notes.append(f"Kept in {copies}, as the board may not hold the same: {listed(self.unique_records, 8)}.")
        if self.edited_views:
            notes.append(f"Kept in {copies}, as they may hold your own work: {', '.join(self.edited_views)}.")
        return notes


class Folder:
    """An output folder. Files are named by their paths within it, with forward slashes.

    Args:
        path: Where the folder is. It need not exist yet.

    Attributes:
        written: The digest of each file as Leakboard last wrote it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written = _read_manifest(path)
        self._has_lock = False

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes from writing during the block, so that it can read, decide and then write.

        Raises:
            MachineError: If the folder cannot be locked or written to.
        """
        if self._has_lock:
            yield
            return
        with locked(self.path):
            self.written = _read_manifest(self.path)
            self._has_lock = True
            try:
                yield
            finally:
                self._has_lock = False

    def holds(self, name: str, content: bytes) -> bool:
        """Return whether the file of this name has exactly this content."""
        path = self.path / name
        return path.is_file() and path.read_bytes() == content

    def untouched(self, name: str) -> bool:
        """Return whether the file of this name is there, and is as Leakboard left it."""
        path = self.path / name
        return path.is_file() and _digest(path.read_bytes()) == self.written.get(name)

    def write(
        self,
        files: Mapping[str, bytes],
        remove: Collection[str] = (),
        keep: Collection[str] = (),
        *,
        shareable: bool = False,
    ) -> list[str]:
        """Write some files and remove others. If the disk is full, the files stay as they were.

        Args:
            files: The content of each file, in the order in which the files must appear.
            remove: Files that should no longer be there. Those that are also in `files` are written.
            keep: The files of an earlier board, which are copied to `replaced/` even if nothing would be lost.
            shareable: Whether `files` hold no structures, so that none from before may stay in the folder either.

        Returns:
            Sentences that tell the user where earlier files were put.

        Raises:
            MachineError: If the folder cannot be locked or written to.
        """
        with self.lock():
            for subfolder in (RECORDS, *REPORT_FOLDERS):
                remove_temporaries(self.path / subfolder)
            notes = self._remove_structures([*files, *remove]) if shareable else []
            plan = self._plan_replacement(files, remove, keep)
            copies = self._carry_out(plan, files)
            return notes + plan.notes(copies)

    def _plan_replacement(
        self, files: Mapping[str, bytes], remove: Collection[str], keep: Collection[str]
    ) -> _Replacement:
        """Decide which files to write, remove and copy, and change nothing yet. The arguments are those of `write`."""
        changed = [name for name, content in files.items() if not self.holds(name, content)]
        removed = [name for name in remove if name not in files]
        outgoing = sorted(name for name in (*changed, *removed) if (self.path / name).is_file())
        outgoing_records = [name for name in outgoing if name.startswith(f"{RECORDS}/")]
        outgoing_views = [name for name in outgoing if not name.startswith(f"{RECORDS}/")]

        superseded = self._superseded(outgoing_records, files)
        unique_records = []
        for name in outgoing_records:
            is_disposable = name in superseded and self.untouched(name)
            if not is_disposable and not self._has_copy(name):
                unique_records.append(name)
        return _Replacement(
            changed=changed,
            removed=removed,
            retired_records=[name for name in outgoing_records if name not in superseded],
            unique_records=unique_records,
            edited_views=[name for name in outgoing_views if not self.untouched(name)],
            earlier_board=[name for name in keep if (self.path / name).is_file()],
        )

    def _carry_out(self, plan: _Replacement, files: Mapping[str, bytes]) -> Path | None:
        """Change the files in an order that loses nothing at any moment. Return the folder of copies, if any."""
        written = {}
        for name, digest in self.written.items():
            if name not in plan.removed and (self.path / name).exists():
                written[name] = digest
        written |= {name: _digest(content) for name, content in files.items()}
        contents = {self.path / name: files[name] for name in plan.changed}
        contents[self.path / MANIFEST] = _manifest_content(written)

        # The new files are on the disk under temporary names during this block, and get their own names at its end.
        with staged(contents):
            to_copy = {*plan.unique_records, *plan.edited_views, *plan.earlier_board}
            copies = self._copy_to(self.path / REPLACED, to_copy)
            # Retired records have a copy by now, and go before the new ones appear. So a kill never mixes the two.
            for name in plan.retired_records:
                (self.path / name).unlink()
        # Superseded records go only now that their successors are there.
        for name in plan.removed:
            (self.path / name).unlink(missing_ok=True)
        self.written = written
        return copies

    def _superseded(self, names: Collection[str], files: Mapping[str, bytes]) -> set[str]:
        """Find those of these files in `records/` of which the new `files` hold everything."""
        if not names:
            return set()
        new_records = [Record.parse(content) for name, content in files.items() if name.endswith(RECORD_SUFFIX)]
        superseded = set()
        for name in names:
            record_name = name.removesuffix(SCORES_SUFFIX).removesuffix(RECORD_SUFFIX) + RECORD_SUFFIX
            try:
                earlier = Record.parse((self.path / record_name).read_bytes())
                successors = [record for record in new_records if record.supersedes(earlier)]
                if name != record_name:
                    earlier_rows = _count_rows((self.path / name).read_bytes())
                    successors = [record for record in successors if _count_scores(record, files) >= earlier_rows]
            except (OSError, ValueError, EOFError, zlib.error):
                continue
            if successors:
                superseded.add(name)
        return superseded

    def _has_copy(self, name: str) -> bool:
        """Return whether `replaced/` already has this file with the content that it has now."""
        content = (self.path / name).read_bytes()
        copies = (numbered / name for numbered in self.path.glob(f"{REPLACED}/*"))
        return any(copy.is_file() and not copy.is_symlink() and copy.read_bytes() == content for copy in copies)

    def _copy_to(self, parent: Path, names: Collection[str]) -> Path | None:
        """Copy files to the next free numbered folder in `parent`, which appears whole or not at all."""
        if not names:
            return None
        numbered = (parent / str(number) for number in itertools.count(1))
        destination = next(path for path in numbered if not path.exists())
        parent_is_new = not parent.exists()
        remove_temporaries(parent)
        temporary = parent / temporary_name()
        try:
            for name in names:
                (temporary / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.path / name, temporary / name)
            temporary.rename(destination)
        except OSError:
            shutil.rmtree(parent if parent_is_new else temporary, ignore_errors=True)
            raise
        return destination

    def _remove_structures(self, displaced: Collection[str]) -> list[str]:
        """Take the structures out of the folder. A file that would lose anything else is first copied beside it."""
        findings = self._find_structures(displaced)
        if not findings:
            return []
        notes = [f"Removed the structures that an earlier command wrote to {self.path}, so that it can be shared."]
        private = [name for name, finding in findings.items() if not (finding.lossless or self.untouched(name))]
        if private:
            resolved = self.path.resolve()
            beside = resolved.parent / f"{resolved.name}{PRIVATE_SUFFIX}"
            beside.mkdir(mode=0o700, exist_ok=True)
            copies = self._copy_to(beside, private)
            notes.append(f"Do not share {copies}, which has these files as they were: {listed(private, 8)}.")

        contents = {}
        for name, finding in findings.items():
            if finding.cleaned is None:
                continue
            contents[self.path / name] = finding.cleaned
            if not name.startswith(f"{REPLACED}/"):
                self.written[name] = _digest(finding.cleaned)
        write_together(contents | {self.path / MANIFEST: _manifest_content(self.written)})
        for name, finding in findings.items():
            if finding.cleaned is None:
                (self.path / name).unlink()
        return notes

    def _find_structures(self, displaced: Collection[str]) -> dict[str, Finding]:
        """Search the files that Leakboard wrote or is about to copy. Files under other names are the user's own."""
        remove_temporaries(self.path / REPLACED)
        for subfolder in self.path.glob(f"{REPLACED}/[0-9]*/**/"):
            remove_temporaries(subfolder)
        paths = [*self.path.glob(f"{RECORDS}/*"), *self.path.glob(f"{REPLACED}/[0-9]*/**/*")]
        paths += self.path.glob(f"{WORKLOADS}/*.html")
        names = {path.relative_to(self.path).as_posix() for path in paths}
        names |= {*displaced, PAGE, FILES["at_risk"]}
        if GRAPHS in self.written or (self.path / "assessment.json").exists():
            names.add(GRAPHS)

        findings = {}
        for name in sorted(names):
            finding = find_structures(self.path / name) if (self.path / name).is_file() else None
            if finding is not None and (finding.certain or not self.untouched(name)):
                findings[name] = finding
        # A file that is too damaged to tell is under suspicion only in a folder that is known to have had structures.
        if any(finding.certain for finding in findings.values()):
            return findings
        return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _manifest_content(written: Mapping[str, str]) -> bytes:
    manifest = {"format": _MANIFEST_FORMAT, "files": written}
    return (json.dumps(manifest, indent=1, sort_keys=True) + "\n").encode()


def _read_manifest(folder: Path) -> dict[str, str]:
    """Return the digest of each file as Leakboard last wrote it.

    Without a usable manifest there are none. Then no file counts as untouched, so more is copied and nothing is lost.
    """
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != _MANIFEST_FORMAT:
            return {}
        return {name: digest for name, digest in dict(manifest["files"]).items() if _lies_in(folder, name)}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _lies_in(folder: Path, name: str) -> bool:
    return ".." not in PurePosixPath(name).parts and (folder / name).resolve().is_relative_to(folder.resolve())


def _count_rows(packed_scores: bytes) -> int:
    return gzip.decompress(packed_scores).count(b"\n")


def _count_scores(record: Record, files: Mapping[str, bytes]) -> int:
    return _count_rows(files.get(scores_name(record.file_name), b""))
