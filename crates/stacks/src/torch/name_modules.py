"""Tells gputrace the path of every PyTorch module under those that are being called.

Python runs this between two of the program's instructions. It defines and calls no Python function, because
torch.compile would try to compile one, and it leaves nothing behind in the program's own namespaces.
"""

import ctypes
import functools
import gc
import itertools
import sys
import weakref
from typing import Any

# gputrace defines these two, as the addresses of its own functions.
NAME_MODULE_ADDRESS: int
FORGET_MODULE_ADDRESS: int

# The globals last from one run to the next, and the locals do not.
kept: dict[str, Any] = globals()
if "known" not in kept:
    kept["name_module"] = ctypes.PYFUNCTYPE(None, ctypes.c_size_t, ctypes.c_char_p)(NAME_MODULE_ADDRESS)  # noqa: F821
    kept["forget_module"] = ctypes.PYFUNCTYPE(None, ctypes.c_size_t, ctypes.py_object)(FORGET_MODULE_ADDRESS)  # noqa: F821
    kept["owner_of_path"] = {}
    kept["known"] = {}
    kept["searches_left"] = 8

# Weak references to the modules that have a path, by their addresses and by their paths.
known: dict[int, Any] = kept["known"]
owner_of_path: dict[str, Any] = kept["owner_of_path"]

called: list[Any] = []
frame: Any
for frame in sys._current_frames().values():
    while frame is not None:
        if frame.f_code.co_name == "_wrapped_call_impl":
            called.append(frame.f_locals["self"])
        frame = frame.f_back

# A model's own method, such as `generate`, calls its parts without calling the model. A module does not know its
# parent, so all objects are searched. That takes a while, so a program that keeps making modules gets it only at first.
parent_of: dict[int, Any] = {}
if kept["searches_left"] > 0:
    kept["searches_left"] -= 1
    objects = gc.get_objects()
    is_module_class = sys.modules["torch"].nn.Module.__subclasscheck__
    for module in itertools.compress(objects, map(is_module_class, map(type, objects))):
        for name, child in list(vars(module).get("_modules", {}).items()):
            # The wrapper that torch.compile returns is no part of the model.
            if name != "_orig_mod":
                parent_of.setdefault(id(child), module)
    # The list holds this script's own variables, and that cycle would keep every object alive.
    objects.clear()

# The outermost module comes first, so that the paths of the rest begin from it.
for root in reversed(called):
    if id(root) in known and known[id(root)]() is root:
        continue
    while id(root) in parent_of and id(parent_of[id(root)]) not in known:
        root = parent_of.pop(id(root))

    # A second model with the same children, such as a teacher, has its class in front of their names.
    root_path = type(root).__name__
    prefix = ""
    attempt = 1
    for name in vars(root).get("_modules", ()):
        while prefix + name in owner_of_path and owner_of_path[prefix + name]() is not None:
            attempt += 1
            root_path = f"{type(root).__name__}#{attempt}"
            prefix = root_path + "."

    # This is a breadth-first walk: each module adds its children to the end of the list.
    waiting = [(root, root_path, prefix)]
    for module, path, child_prefix in waiting:
        if id(module) in known and known[id(module)]() is module:
            continue
        reference = weakref.ref(module, functools.partial(kept["forget_module"], id(module)))
        known[id(module)] = owner_of_path[path] = reference
        kept["name_module"](id(module), path.encode(errors="replace"))
        for name, child in list(vars(module).get("_modules", {}).items()):
            if child is not None and name != "_orig_mod":
                waiting.append((child, child_prefix + name, f"{child_prefix}{name}."))
