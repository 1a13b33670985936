import os
from pathlib import Path

import pytest
from support import ROOT


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LONGPOLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def samples():
    """The public sample traces, which are kept outside the repository."""
    folder = Path(os.environ.get("LONGPOLE_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the sample traces in {folder}")
        pytest.skip(f"no sample traces in {folder}; set LONGPOLE_SAMPLES")
    return folder
