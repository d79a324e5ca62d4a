"""The codec of variables and results: pickles that hold data only.

Loading knows standard value types and the classes that the app names, and imports nothing.
Instances of the app's classes are stored by field name, so they survive a redeploy.
"""

from hellig.state.values.codec import ValueCodec
from hellig.state.values.errors import ClassChangedError, UnreadableError, UnstorableError
from hellig.state.values.files import find_file_ids, register_file

__all__ = [
    "ClassChangedError",
    "UnreadableError",
    "UnstorableError",
    "ValueCodec",
    "find_file_ids",
    "register_file",
]
