"""A config, from a file or from a dict."""

import json
import os
from collections.abc import Mapping
from typing import Any

from remand import _fork, _native
from remand._exceptions import ConfigError

Config = str | os.PathLike[str] | Mapping[str, Any]


def load(config: Config) -> _native.Config:
    if isinstance(config, Mapping):
        try:
            text = json.dumps(dict(config), default=os.fspath, allow_nan=False)
        except (TypeError, ValueError) as cause:
            raise ConfigError(f"the config holds a value that TOML could not: {cause}") from None
        loaded = _native.Config.parse(text)
    else:
        loaded = _native.Config.load(config)
    _fork.watch(loaded.store_path())
    return loaded
