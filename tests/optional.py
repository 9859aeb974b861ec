import os
from importlib.util import find_spec

import pytest


def needs_modules(*modules):
    """Skips a test without these modules, except in CI, which installs them."""
    missing = [module for module in modules if not find_spec(module)]
    return pytest.mark.skipif(bool(missing) and "CI" not in os.environ, reason=f"needs {', '.join(missing)}")
