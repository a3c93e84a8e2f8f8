"""The files of a folder, a zip or a tar archive, behind one interface.

No name from an archive is ever used as a path on disk, so nothing can be written outside the cache.
"""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, cast

from netwright.data.cache import Index, Pieces, cached, pack_texts, stamp_files, unpack_texts
from netwright.data.images import UnreadableImageError
from netwright.data.limits import MAX_FILE_BYTES, MAX_UNPACKED_BYTES
from netwright.errors import NetwrightError

ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, BadGzipFile, EOFError)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
IMAGE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp gif webp tif tiff ppm pgm pbm jp2 avif heic heif".split()  # noqa: SIM905
)
TAR_PADDING_BYTES = 1 << 24
CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


@dataclass(frozen=True, eq=False)
class Tree:
    path: Path
    files: list[str]  # sorted, relative, with forward slashes, without hidden files and clutter
    read: Callable[[str, int], bytes]  # a file's first bytes, or all of them for -1
    stamp: Callable[[Iterable[str]], str]  # changes when one of these files does


def open_tree(path: Path) -> Tree:
    if path.is_dir():
        return folder_tree(path)
    return zip_tree(path) if path.name.lower().endswith(".zip") else tar_tree(path)


def folder_tree(path: Path, *, whole: bool = True) -> Tree:
    """Unless the tree must be `whole`, folders that cannot be listed are passed over."""
    root = str(path.resolve())
    return Tree(
        path,
        sorted(_walk(root, "", frozenset([root]), whole)),
        lambda name, count: read_file(f"{root}/{name}", count),
        lambda names: stamp_files(f"{root}/{name}" for name in names),
    )


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def without_suffix(name: str) -> str:
    """The name without its image suffix. Other dots belong to the name."""
    return name.rpartition(".")[0] if has_image_suffix(name) else name


def read_file(path: str, count: int = -1) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than a small read)
            _check_length(os.fstat(file.fileno()).st_size)
            return file.read(count)
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise UnreadableImageError(str(error.strerror).lower(), path) from error
    except UnreadableImageError:
        raise
    except ValueError as error:
        raise UnreadableImageError("not a possible file name here", path) from error
    except OSError as error:  # may pass, so it must not be remembered as a skipped file
        raise NetwrightError(f"Cannot read {path} ({error.strerror}): check the disk.") from error


def zip_tree(path: Path) -> Tree:
    stamp = stamp_files([path.resolve()])
    archive = open_zip(path)
    members = {_tidy(member.filename): member for member in archive.infolist() if not member.is_dir()}

    def read(name: str, count: int) -> bytes:
        _check_length(members[name].file_size)
        try:
            with archive.open(members[name]) as file:
                return file.read(members[name].file_size if count < 0 else count)
        except (*ARCHIVE_ERRORS, NotImplementedError) as error:
            raise UnreadableImageError(f"cannot be unpacked: {error}", path / name) from error

    return Tree(path, sorted(filter(_is_content, members)), read, lambda _: stamp)


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise NetwrightError(f"The names in {path} are not UTF-8: unpack it and give the folder.") from error
    except ARCHIVE_ERRORS as error:
        raise damaged(path, error) from error
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise NetwrightError(f"{path} has a password: unpack it and give the folder.")
    _check_unpacked(path, sum(member.file_size for member in archive.infolist()))
    return archive


def tar_tree(path: Path) -> Tree:
    """A compressed tar can only be read from its start, so its files are copied into one cache file."""
    stamp = stamp_files([path.resolve()])
    content, index = cached(str(path.resolve()), stamp, "unpacked", lambda file: _unpack_tar(path, file))
    pieces = Pieces(content)
    rows = {name: row for row, name in enumerate(unpack_texts(index["names"]))}

    def read(name: str, count: int) -> bytes:
        start, length = index["ranges"][rows[name]]
        return pieces.read(start, length if count < 0 else min(count, length))

    return Tree(path, sorted(rows), read, lambda _: stamp)


def damaged(path: Path, error: Exception) -> NetwrightError:
    cause = str(error).partition("\n")[0].rstrip(":")
    return NetwrightError(f"{path} is damaged or incomplete ({cause}): copy or download it again.")


def _unpack_tar(path: Path, out: IO[bytes]) -> Index:
    ranges: dict[str, tuple[int, int]] = {}
    links, total = {}, 0
    try:
        with tarfile.open(path) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or all headers stay in memory
                total += member.size
                _check_unpacked(path, total, member.size)
                name = _tidy(member.name)
                if member.islnk() or member.issym():
                    base = name.rpartition("/")[0] if member.issym() else ""
                    links[name] = _tidy(os.path.normpath(f"./{base}/{member.linkname}"))
                elif member.isfile() and _is_content(name):
                    ranges[name] = out.tell(), member.size
                    shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), out)
            _check_ending(archive)
    except ARCHIVE_ERRORS as error:
        raise damaged(path, error) from error
    # A link to something outside the archive is listed as an empty file.
    ranges |= {name: ranges.get(target, (0, 0)) for name, target in links.items() if _is_content(name)}
    return {"names": pack_texts(ranges), "ranges": list(ranges.values())}


def _check_ending(archive: tarfile.TarFile) -> None:
    """tarfile stops without a word at a missing or broken header, and never reaches gzip's checksum."""
    file = cast(IO[bytes], archive.fileobj)
    if file.tell() < archive.offset + tarfile.BLOCKSIZE or file.read(TAR_PADDING_BYTES).strip(b"\0"):
        raise tarfile.ReadError("its list of files breaks off")


def _walk(folder: str, prefix: str, ancestors: frozenset[str], whole: bool) -> Iterator[str]:
    try:
        entries = os.scandir(folder)
    except OSError as error:
        if not whole:
            return
        raise NetwrightError(f"Cannot list {folder} ({error.strerror}): check its permissions.") from error
    with entries:
        for entry in entries:
            if not _is_content(entry.name):
                continue
            if entry.is_dir():
                real = os.path.realpath(entry.path)
                if real not in ancestors:  # a link back up the tree
                    yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real}, whole)
            elif entry.is_file() or entry.is_symlink():  # a dangling link is reported later
                yield prefix + entry.name


def _tidy(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def _is_content(name: str) -> bool:
    return not any(part.startswith(".") or part.lower() in CLUTTER for part in name.split("/"))


def _check_length(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise UnreadableImageError(f"larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB for one file")


def _check_unpacked(path: Path, total: int, largest: int = 0) -> None:
    if total > MAX_UNPACKED_BYTES or largest > MAX_FILE_BYTES:
        raise NetwrightError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB, or "
            f"{MAX_FILE_BYTES / 1e9:g} GB for one file: unpack it yourself and give the folder."
        )
