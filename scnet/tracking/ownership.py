"""Which MLflow run is a folder's own. A copy of the folder has the same id, and needs another run.

Each job that writes to a run leaves a new token, in the folder's jobs.txt and as the run's tag.
If the folder lacks the run's token, a copy has continued the run. If the folder that last wrote to
the run is another and still has the token, this one is the copy. A moved folder keeps its run.
"""

import uuid
from pathlib import Path

JOBS, JOB_TAG, FOLDER_TAG = "jobs.txt", "scnet.job", "scnet.folder"


def tokens(folder: Path) -> list[str]:
    try:
        return (folder / JOBS).read_text().split()
    except OSError:  # not there, or another user's
        return []


def owns(folder: Path, tags: dict[str, str]) -> bool:
    if (token := tags.get(JOB_TAG)) is None:
        return True
    last = Path(tags[FOLDER_TAG])
    return token in tokens(folder) and (token not in tokens(last) or last.samefile(folder))


def new_job(folder: Path) -> dict[str, str]:
    """Notes a token in the folder, and returns the tags that give it the run."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / JOBS).open("a") as file:
        print(token := uuid.uuid4().hex, file=file)
    return {JOB_TAG: token, FOLDER_TAG: str(folder.resolve())}
