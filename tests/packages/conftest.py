import shutil

import pytest


@pytest.fixture
def folder(tmp_path):
    """A folder that is removed at once, since an environment with torch takes gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)
