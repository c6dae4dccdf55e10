"""A folder that Leakboard shares with its user. Every file of a board or an assessment is written through it.

It keeps two promises, whatever its callers ask for:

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

from bench.files import locked, remove_temporaries, staged, temporary_name, write_together
from bench.report.page import PAGE
from bench.report.structures import GRAPHS, Finding, find_structures
from bench.results.record import RECORD_SUFFIX, RECORDS, SCORES_SUFFIX, Record, scores_name
from bench.results.tables import FILES
from bench.sheets import listed

MANIFEST = ".written.json"
"""The file that holds the digest of each file that Leakboard wrote."""
REPLACED = "replaced"
FIGURES = "figures"
PRIVATE_SUFFIX = "-private"
"""Files that hold structures and cannot simply lose them are moved beside the folder, to its name with this added."""
_MANIFEST_FORMAT = 1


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
            for subfolder in (self.path / RECORDS, self.path / FIGURES):
                remove_temporaries(subfolder)
            notes = self._remove_structures([*files, *remove]) if shareable else []
            return notes + self._replace(files, remove, keep)

    def _replace(self, files: Mapping[str, bytes], remove: Collection[str], keep: Collection[str]) -> list[str]:
        changed = [name for name, content in files.items() if not self.holds(name, content)]
        removed = [name for name in remove if name not in files]
        displaced = [name for name in (*changed, *removed) if (self.path / name).is_file()]
        record_files = [name for name in displaced if name.startswith(f"{RECORDS}/")]
        superseded = self._superseded(record_files, files)
        retired = [name for name in record_files if name not in superseded]
        unique_records = []
        for name in sorted(record_files):
            disposable = name in superseded and self.untouched(name)
            if not disposable and not self._has_copy(name):
                unique_records.append(name)
        edited = sorted(name for name in displaced if name not in record_files and not self.untouched(name))
        kept = [name for name in keep if (self.path / name).is_file()]

        written = {name: digest for name, digest in self.written.items() if self._stays(name, removed)}
        written |= {name: _digest(content) for name, content in files.items()}
        contents = {self.path / name: files[name] for name in changed}
        contents[self.path / MANIFEST] = _manifest_content(written)
        with staged(contents):
            copies = self._copy_to(self.path / REPLACED, {*unique_records, *edited, *kept})
            # Retired records have a copy by now, and go before the new ones appear. So a kill never mixes the two.
            for name in retired:
                (self.path / name).unlink()
        # Superseded records go only now that their successors are there.
        for name in removed:
            (self.path / name).unlink(missing_ok=True)
        self.written = written

        if kept:
            return [f"The earlier board is kept in {copies}."]
        notes = []
        if unique_records:
            notes.append(f"Kept in {copies}, as the board may not hold the same: {listed(unique_records, 8)}.")
        if edited:
            notes.append(f"Kept in {copies}, as they may hold your own work: {', '.join(edited)}.")
        return notes

    def _stays(self, name: str, removed: Collection[str]) -> bool:
        return name not in removed and (self.path / name).exists()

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
    """Without a usable manifest no file counts as untouched, so more is copied and nothing is lost."""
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
