"""Shows what every warp of a GPU kernel was doing. docs/python.md is this package's manual."""

from warptape.layout import cmake_dir, include_dirs, link_flags
from warptape.session import Session, register_sites
from warptape.table import InputError, spans

__all__ = ["InputError", "Session", "cmake_dir", "include_dirs", "link_flags", "register_sites", "spans"]
